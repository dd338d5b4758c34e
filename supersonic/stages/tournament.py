"""Runs trials under Ray Tune and AsyncHyperBand, and records each in the run as it goes.

Import this only once the launcher has set Ray's environment.
"""

import contextlib
import functools
import io
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import AsyncHyperBandScheduler
from ray.tune.search import ConcurrencyLimiter, Searcher

from supersonic.protocol import SuperSonicError
from supersonic.report.progress import Progress
from supersonic.runs.client import Client
from supersonic.runs.run import Run, Trial
from supersonic.stages.strategies import Strategy
from supersonic.stages.trial import Bench, Brief, Order, Report, Training

Config = Mapping[str, Any]
SCORE = "score"


class StrategySearcher(Searcher):
    """A strategy as a Tune searcher. A configuration is one index for each list of components."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__(metric=SCORE, mode="max")
        self._strategy = strategy
        self._choices: dict[str, tuple[int, ...]] = {}

    def suggest(self, trial_id: str) -> dict[str, Any]:
        self._choices[trial_id] = self._strategy.propose()
        return {"choice": self._choices[trial_id]}

    def on_trial_complete(self, trial_id: str, result: Config | None = None, error: bool = False) -> None:
        self._strategy.tell(self._choices.pop(trial_id), (result or {}).get("ratios", ()))


class ListSearcher(Searcher):
    """Runs the given configurations."""

    def __init__(self, configs: Iterable[Config]) -> None:
        super().__init__(metric=SCORE, mode="max")
        self._configs = iter(configs)

    def suggest(self, trial_id: str) -> Config:
        return next(self._configs)

    def on_trial_complete(self, trial_id: str, result: Config | None = None, error: bool = False) -> None:
        pass


@functools.lru_cache(maxsize=1)
def _bench(brief: Any) -> Bench:
    """A worker outlives its trials, and keeps the bench for the brief that this refers to."""
    return Bench(ray.get(brief))


class _Trainable(tune.Trainable):
    def setup(self, config: Config, stage: tuple[Any, Callable[[Config], Order], tuple[float, ...]]) -> None:
        self._brief, self._order, self._shares = stage
        self._training: Training | None = None
        self._best = Report()

    def step(self) -> dict[str, Any]:
        try:
            self._training = self._training or Training(_bench(self._brief), self._order(self.config))
            report = self._training.advance(self._shares[self.iteration])
        except Exception as error:
            report = Report(error=str(error) if isinstance(error, SuperSonicError) else repr(error))
        # Whoever chooses the next trial hears of this one at its best, as the leaderboard will.
        self._best = report if report.error or report.score >= self._best.score else self._best
        done = bool(report.error) or self.iteration + 1 == len(self._shares)
        return {
            SCORE: self._best.score,
            "ratios": self._best.ratios,
            "report": ray.cloudpickle.dumps(report),
            "done": done,
        }

    def reset_config(self, config: Config) -> bool:
        self.cleanup()
        self._training, self._best = None, Report()
        return True

    def cleanup(self) -> None:
        if self._training:
            self._training.close()


@dataclass(eq=False)
class _Recorder(tune.Callback):
    run: Run
    stage: str
    order: Callable[[Config], Order]
    rungs: int
    advance: Callable[[float], None]
    on_client: Callable[[Trial, Client], None]
    trials: dict[str, Trial] = field(default_factory=dict)

    def __getstate__(self) -> None:
        """Tune pickles its callbacks for a restore that is never made, and a database cannot be pickled."""

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        order = self.order(trial.config)
        number = len(self.run.trials())
        policy = order.combination._asdict()
        self._put(trial, Trial(number, self.stage, policy, order.fold, order.seed, order.settings))

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Config, **info: Any) -> None:
        report: Report = ray.cloudpickle.loads(result["report"])
        self.run.count(report.counts)
        record = self.trials[trial.trial_id]
        if report.client is None:
            self._put(trial, replace(record, status="failed", error=report.error, score=None, ratios=()))
            return
        record = replace(record, curve=(*record.curve, report.score), settings=report.client.settings)
        if report.score >= (record.score or 0):
            record = replace(record, score=report.score, ratios=report.ratios)
            self.on_client(record, report.client)
        self._put(trial, record)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.close(trial.trial_id)
        self.advance(1)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if trial.trial_id not in self.trials:
            self.on_trial_start(iteration, trials, trial)
        reason = str(trial.get_error() or "").strip().splitlines() or ["no reason is known"]
        error = f"its worker died: {reason[-1]}"
        self._put(trial, replace(self.trials[trial.trial_id], status="failed", error=error, score=None, ratios=()))
        self.advance(1)

    def close(self, key: str) -> None:
        record = self.trials[key]
        if record.status == "running":
            self.trials[key] = replace(record, status="finished" if len(record.curve) == self.rungs else "stopped")
            self.run.record(self.trials[key])

    def _put(self, trial: Any, record: Trial) -> None:
        self.trials[trial.trial_id] = record
        self.run.record(record)


class _Deadline(tune.Stopper):
    """Ends a stage when its time is up. A patient one first waits for one score."""

    def __init__(self, deadline: float, patient: bool) -> None:
        self._deadline, self._scored = deadline, not patient

    def __call__(self, trial_id: str, result: Config) -> bool:
        self._scored = self._scored or result[SCORE] > 0
        return False

    def stop_all(self) -> bool:
        return self._scored and time.time() >= self._deadline


class Tournament:
    def __init__(self, run: Run, brief: Brief, scratch: Path, jobs: int, bars: Progress) -> None:
        self._run, self._scratch, self._jobs, self._bars = run, scratch, jobs, bars
        self._brief = ray.put(brief)
        self._played = False

    def play(
        self,
        stage: str,
        searcher: Searcher,
        order: Callable[[Config], Order],
        trials: int,
        shares: tuple[float, ...],
        deadline: float,
        on_client: Callable[[Trial, Client], None] = lambda *_: None,
    ) -> list[Trial]:
        """Run trials that are scored at each of `shares` of their training, where the weaker half stops.

        `on_client` is called whenever a trial has a client that is its best so far. A command's first stage
        waits for one score whatever the deadline, and later ones do not.
        """
        patient, self._played = not self._played, True
        if not patient and time.time() >= deadline:
            return []
        recorder = _Recorder(self._run, stage, order, len(shares), self._bars.bar(stage, trials), on_client)
        tuner = tune.Tuner(
            tune.with_parameters(_Trainable, stage=(self._brief, order, shares)),
            tune_config=tune.TuneConfig(
                metric=SCORE,
                mode="max",
                search_alg=ConcurrencyLimiter(searcher, self._jobs),
                scheduler=AsyncHyperBandScheduler(max_t=len(shares), grace_period=1, reduction_factor=2),
                num_samples=trials,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=stage,
                storage_path=str(self._scratch / "tune"),
                verbose=0,
                callbacks=[recorder],
                stop=_Deadline(deadline, patient),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        # Tune prints a banner however quiet it is told to be, and standard output is for the result.
        with self._run.stage(stage), contextlib.redirect_stdout(io.StringIO()):
            tuner.fit()
        for key in recorder.trials:
            recorder.close(key)
        return list(recorder.trials.values())
