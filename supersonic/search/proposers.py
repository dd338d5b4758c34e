"""What proposes a stage's trials. Given the same results in the same order, a proposer proposes the same again."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from supersonic.learning.training.knobs import Knob
from supersonic.search.strategies import Strategy
from supersonic.search.trial import Proposal
from supersonic.storage.journal import Trial
from supersonic.storage.request import Combination

RANDOM_TRIALS = 4


class Proposer(Protocol):
    def propose(self) -> Proposal: ...

    def tell(self, ticket: int, ratios: Sequence[float]) -> None:
        """Give the result of a proposal, by its number from 0. A trial that failed has no ratios."""


class Combinations:
    """Proposes the combinations that a strategy chooses from the lists of components."""

    def __init__(self, strategy: Strategy, lists: Sequence[Sequence[str]]) -> None:
        self._strategy, self._lists = strategy, lists
        self._choices: list[tuple[int, ...]] = []

    def propose(self) -> Proposal:
        self._choices.append(choice := self._strategy.propose())
        names = (each[at] for each, at in zip(self._lists, choice, strict=True))
        return Proposal(Combination(*names), self._strategy.seed)

    def tell(self, ticket: int, ratios: Sequence[float]) -> None:
        self._strategy.tell(self._choices[ticket], ratios)


class Listed:
    """Proposes a fixed list of trials, whatever their results."""

    def __init__(self, proposals: Sequence[Proposal]) -> None:
        self._proposals = iter(proposals)

    def propose(self) -> Proposal:
        return next(self._proposals)

    def tell(self, ticket: int, ratios: Sequence[float]) -> None:
        pass


class HyperParameters:
    """Optuna's tree-structured Parzen estimator, which starts from the `earlier` trials' scores."""

    def __init__(self, proposal: Proposal, knobs: Mapping[str, Knob], earlier: Sequence[Trial]) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._proposal, self._space = proposal, {name: knob.distribution() for name, knob in knobs.items()}
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=proposal.seed + len(earlier))
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._study.add_trials(
            optuna.trial.create_trial(params=dict(each.settings), distributions=self._space, value=each.score)
            for each in earlier
        )
        self._asked: list[Any] = []
        self._failed = optuna.trial.TrialState.FAIL

    def propose(self) -> Proposal:
        self._asked.append(asked := self._study.ask(self._space))
        return replace(self._proposal, settings=asked.params)

    def tell(self, ticket: int, ratios: Sequence[float]) -> None:
        if ratios:
            self._study.tell(self._asked[ticket], statistics.geometric_mean(ratios))
        else:
            self._study.tell(self._asked[ticket], state=self._failed)
