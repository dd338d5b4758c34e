"""Runs a queue's trials under Ray Tune, as a Trainable, a Searcher and an AsyncHyperBand scheduler.

Import this only once the launcher has set Ray's environment.
"""

import contextlib
import functools
import io
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import AsyncHyperBandScheduler
from ray.tune.search import Searcher

from supersonic.protocol.garbage import uncollected
from supersonic.search.setup import TrialSetup
from supersonic.search.trial import Report, Training, slices
from supersonic.search.trial_queue import Assignment, TrialQueue
from supersonic.search.worker import Worker

SCORE, RUNG = "score", "rung"


@functools.lru_cache(maxsize=1)
def _worker(setup: Any) -> Worker:
    """Return this process's worker for a reference to a `TrialSetup`. It outlives the trials."""
    return Worker(ray.get(setup))


class _Trainable(tune.Trainable):
    """Each step is one slice of training. Only a result with a rung is compared with other trials'."""

    def setup(self, config: Mapping[str, Any], stage: tuple[Any, tuple[float, ...]]) -> None:
        self._setup, self._rungs = stage
        self._training: Training | None = None
        self._best = 0.0

    def step(self) -> dict[str, Any]:
        work: Assignment = self.config["work"]
        worker, share = None, 1.0
        try:
            worker = _worker(self._setup)
            share = slices(worker.setup.steps, self._rungs)[work.trial.slices + self.iteration]
            if not self._training:
                with uncollected():  # Importing torch and RLlib makes many objects, and no garbage.
                    self._training = Training(worker, work.proposal, work.checkpoint)
            report = self._training.advance(share, share in self._rungs)
        except Exception as error:
            report = Report.of_error(error, worker)
        self._best = max(self._best, work.trial.score or 0, report.score)
        standing = {SCORE: self._best, RUNG: self._rungs.index(share) + 1} if report.ratios else {}
        # Tune keeps every trial's last result. The searcher takes the report out of its list, which frees it.
        return {**standing, "reports": [ray.cloudpickle.dumps(report)], "done": bool(report.error) or share == 1}

    def reset_config(self, config: Mapping[str, Any]) -> bool:
        self.cleanup()
        self._training, self._best = None, 0.0
        return True

    def cleanup(self) -> None:
        if self._training:
            self._training.close()


class _QueueSearcher(Searcher, tune.Stopper):
    """Takes Tune's trials from the queue, gives the queue their results, and stops Tune when time is up."""

    def __init__(self, queue: TrialQueue, jobs: int) -> None:
        super().__init__(metric=SCORE, mode="max")
        self.queue, self._jobs = queue, jobs
        self.tickets: dict[str, int] = {}
        """The queue's ticket for each of Tune's trials."""
        self.failure: Exception | None = None

    def __reduce__(self) -> Any:
        """Pickle as `None`. Tune saves its parts for a restore that we never make, and a database cannot be pickled."""
        return type(None), ()

    @contextlib.contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Keep the first error and end the stage. Tune would wrap it, or blame the trial."""
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    def suggest(self, trial_id: str) -> Any:
        """Return `None` when there is nothing to start yet: a trial under way may still have to be run again."""
        with self.keeping_errors():
            if not self.queue.pending:
                return Searcher.FINISHED
            if len(self.queue.running) < self._jobs and not self.failure and (work := self.queue.assign()):
                self.tickets[trial_id] = work.trial.ticket
                return {"work": work}
        return None

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if result.get("reports") and not self.failure:
            with self.keeping_errors():
                report = ray.cloudpickle.loads(result["reports"].pop())
                self.queue.report(self.tickets[trial_id], report, last=result["done"])

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.on_trial_result(trial_id, result or {})

    def __call__(self, trial_id: str, result: Any) -> bool:
        return False

    def stop_all(self) -> bool:
        return bool(self.failure) or self.queue.out_of_time


class _Scheduler(AsyncHyperBandScheduler):
    """AsyncHyperBand, on the scores in the queue and not on those that this one call of Tune has seen.

    A trial is compared with the trials proposed before it. So a resumed or repeated trial gets the same verdict.
    """

    def __init__(self, searcher: _QueueSearcher) -> None:
        super().__init__(RUNG, SCORE, "max", max_t=len(searcher.queue.stage.rungs), grace_period=1, reduction_factor=2)
        self._searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        for rung, recorded in self._brackets[0]._rungs:
            recorded.clear()
            recorded.update(self._searcher.queue.scores_before(self._searcher.tickets[trial.trial_id], int(rung)))
        return super().on_trial_result(tune_controller, trial, result)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        """Report a dead worker. Tune tells the searcher too, but not the reason."""
        reason = str(trial.get_error() or "").strip().splitlines() or ["no reason is known"]
        if not self._searcher.failure:
            with self._searcher.keeping_errors():
                self._searcher.queue.worker_died(self._searcher.tickets[trial.trial_id], reason[-1])


class Tuner:
    def __init__(self, setup: TrialSetup, scratch: Path, jobs: int | None) -> None:
        """Without `jobs`, every processor of the cluster takes a trial."""
        self.setup, self._scratch = ray.put(setup), scratch
        self._jobs = jobs or max(1, int(ray.cluster_resources().get("CPU", 0)))

    def run(self, queue: TrialQueue) -> None:
        """Run trials until the queue has none left, or is out of time."""
        searcher = _QueueSearcher(queue, self._jobs)
        tuner = tune.Tuner(
            tune.with_parameters(_Trainable, stage=(self.setup, queue.stage.rungs)),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Scheduler(searcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=uuid.uuid4().hex,
                storage_path=str(self._scratch / "tune"),
                verbose=0,
                stop=searcher,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        # Tune prints a banner however quiet it is told to be, and standard output is for the result.
        with contextlib.redirect_stdout(io.StringIO()), searcher.keeping_errors():
            tuner.fit()
        if searcher.failure:
            raise searcher.failure
