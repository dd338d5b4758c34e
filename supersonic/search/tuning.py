"""Tunes the hyper-parameters of a run's client with Optuna, under AsyncHyperBand."""

import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from supersonic.deploy import optimise
from supersonic.learning.client import Client
from supersonic.search import combinations, proposers
from supersonic.search.runner import TrialRunner
from supersonic.search.trial import Proposal, knobs
from supersonic.search.trial_queue import Stage
from supersonic.storage.request import TuneRequest

TRIALS = 10
RUNGS = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Tuning:
    """Describes the client that the run holds after tuning. It is replaced only by one that scores higher."""

    policy: Mapping[str, str]
    """The combination."""
    settings: Mapping[str, Any]
    score: float
    before: float
    trials: int
    errors: tuple[str, ...]
    """The error of each trial that failed."""
    client: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def tune_winner(runner: TrialRunner, request: TuneRequest, deadline: float) -> Tuning:
    """Run one round of tuning, which starts from the scores that the run has for its client's combination."""
    run, trials = runner.run, []
    client, everything = Client.load(run.client), run.journal.trials()
    combination, score = client.combination, client.provenance["validation"]
    if not client.anchored:  # Its score is of a search's last result, and cannot be compared with today's.
        score = statistics.geometric_mean(map(optimise.score, combinations.validate(runner, client, {})["client"]))
    first, before = run.journal.remember_once(f"start of tune {request.round}", [len(everything), score])
    action_set = runner.context.evaluator.description.action_set(combination.ActList)
    if space := knobs(runner.setup.components, combination, action_set):
        earlier = [each for each in everything[:first] if each.combination == combination and not each.fold]
        earlier = [each for each in earlier if each.score and each.settings.keys() == space.keys()]
        proposer = proposers.HyperParameters(Proposal(combination, request.seed), space, earlier)
        stage = Stage(
            "tune",
            proposer,
            request.trials or TRIALS,
            RUNGS,
            deadline,
            require_result=request.round > 0,  # As a part of `run`, tuning may be skipped.
            leaders=1,
            to_beat=score,
            round=request.round,
        )
        trials = runner.run_stage(stage)
    best, errors = Client.load(run.client), tuple(each.error for each in trials if each.error)
    score = best.provenance["validation"] if best.anchored else score
    if score > before:
        combinations.describe_tuned(runner, best)
    return Tuning(combination._asdict(), best.settings, score, before, len(trials), errors, str(run.client))
