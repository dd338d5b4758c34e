"""Tune: set the hyper-parameters of the search's winner with Optuna, under AsyncHyperBand."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from supersonic.environment.evaluator import Evaluator
from supersonic.policy_definition.components import Components
from supersonic.policy_definition.policy_define import Combination
from supersonic.protocol import BadInput
from supersonic.protocol.connection import TaskSpec
from supersonic.report.progress import Progress
from supersonic.runs.client import Client
from supersonic.runs.files import read_json
from supersonic.runs.run import Run, Trial
from supersonic.stages import leaderboard
from supersonic.stages.groundwork import Groundwork
from supersonic.stages.launcher import local_ray
from supersonic.stages.options import Duration, check_counts, job_count, seconds
from supersonic.stages.trial import Brief, Order, knobs

if TYPE_CHECKING:
    from supersonic.stages.tournament import Tournament

TRIALS = 10
RUNGS = (0.25, 0.5, 1.0)
RANDOM_TRIALS = 4


@dataclass(frozen=True)
class Tuning:
    """The client that the run now holds. It is replaced only by one that scores higher."""

    policy: Mapping[str, str]
    settings: Mapping[str, Any]
    score: float
    before: float
    trials: int
    errors: tuple[str, ...]
    """Why each trial that failed did."""
    client: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def tune(
    run: str | os.PathLike[str],
    *,
    trials: int | None = None,
    budget: Duration = None,
    seed: int = 0,
    jobs: int | None = None,
    components: Sequence[Callable[..., Any]] = (),
    progress: bool = True,
) -> Tuning:
    """Tune the winner of the search in the folder `run`. Calling it again carries the tuning on.

    `components` are your own functions and classes, if the winner uses any.
    """
    deadline = time.time() + seconds(budget)
    check_counts(trials=trials, seed=seed, jobs=jobs)
    opened = Run(Path(run))
    winner = Combination(**read_json(opened.folder / leaderboard.FILE, "finished search", leaderboard.FORMAT)["winner"])
    own = Components.of(components)
    for kind, name in ("state", winner.StatList), ("reward", winner.RewList), ("algorithm", winner.AlgList):
        own.locate(kind, name)
    groundwork = Groundwork.load(opened.folder)
    spec = TaskSpec(**opened.request["task"])
    if not os.path.isdir(spec.directory):
        raise BadInput(f"the search ran in {spec.directory}, where its programs are looked for, and that is gone")
    with Evaluator(spec) as evaluator, Progress(progress) as bars:
        searched, now = opened.request["provenance"]["toolchain"], evaluator.description.toolchain
        if searched != now:
            raise BadInput(f"the search measured with {searched} and the task now has {now}: search again")
        for subject in map(groundwork.subjects.__getitem__, groundwork.folds[0].validation):
            if evaluator.open(subject.program).opened.digest != subject.opened.digest:
                raise BadInput(f"{subject.program.name} has changed since the search: search again")
        brief = Brief.of(opened, evaluator, groundwork, own)
        with opened.working(), local_ray(job_count(jobs)) as scratch:
            from supersonic.stages.tournament import Tournament

            tournament = Tournament(opened, brief, scratch, job_count(jobs), bars)
            return play(opened, tournament, brief, trials or TRIALS, seed, deadline)


def play(run: Run, tournament: "Tournament", brief: Brief, trials: int, seed: int, deadline: float) -> Tuning:
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    held = Client.load(run.client)
    combination, before = held.combination, held.provenance["validation"]
    space = {name: knob.distribution() for name, knob in knobs(brief.components, combination).items()}
    earlier = [each for each in run.trials() if each.policy == combination._asdict() and each.score and not each.fold]
    best = before

    def keep(trial: Trial, client: Client) -> None:
        nonlocal best
        if trial.score and trial.score > best:
            best = trial.score
            brief.save_client(run, trial, client)

    played = []
    if space:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        searcher = OptunaSearch(
            space,
            metric="score",
            mode="max",
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed + len(earlier)),
            points_to_evaluate=[dict(each.settings) for each in earlier],
            evaluated_rewards=[each.score for each in earlier],
        )

        def order(config: Mapping[str, Any]) -> Order:
            return Order(combination, seed, settings=dict(config))

        played = tournament.play("tune", searcher, order, trials, RUNGS, deadline, keep)
    settings, errors = Client.load(run.client).settings, tuple(each.error for each in played if each.error)
    return Tuning(combination._asdict(), settings, best, before, len(played), errors, str(run.client))
