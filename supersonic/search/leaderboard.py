"""Ranks the trials of a search, says how sure the ranking is, and names the winner."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.learning.client import Client
from supersonic.storage.journal import Trial
from supersonic.storage.request import Combination

FORMAT = 1
FILE = "search.json"
LEADERS = 3

Logs = NDArray[np.float64]
Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Standing:
    policy: Mapping[str, str]
    """The combination."""
    score: float
    """The geomean ratio on the first fold, where every combination was scored."""
    interval: Interval
    """The score's 95% interval, over the validation programs."""
    confirmed: float | None
    """For a leader, the geomean over the first fold and the further folds and seeds."""
    tied: bool
    """Whether this is a leader that cannot be told apart from the best."""


@dataclass(frozen=True)
class Effect:
    kind: str
    name: str
    effect: float
    """The ratio by which the component moves a score from the mean, the other components being equal."""
    interval: Interval
    trials: int


@dataclass(frozen=True)
class Control:
    method: str
    score: float
    interval: Interval
    lead: float
    """The winner's score over this one."""
    lead_interval: Interval


@dataclass(frozen=True)
class Leaderboard:
    winner: Mapping[str, str]
    verdict: str
    standings: tuple[Standing, ...]
    effects: tuple[Effect, ...]
    failures: tuple[Mapping[str, Any], ...]
    controls: tuple[Control, ...] = ()
    learned: str = ""
    """Whether the clients beat the controls, in a sentence."""
    no_search: Mapping[str, Any] = field(default_factory=dict)
    """The gain of the run's `client` and of its `prior` with no evaluations, and the `interval` of their ratio."""
    importance: Mapping[str, float] = field(default_factory=dict)
    """For each input that matters to the run's client, the share of its decisions that change if that is shuffled."""
    left_out: str = ""
    """A sentence on any reward that was not run, since it could not differ from another."""

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def interval(logs: Logs) -> Interval:
    """Return Student's 95% interval for the geomean. With a handful of programs a bootstrap would be too narrow."""
    from scipy.special import stdtrit  # scipy.stats takes seconds to import.

    if len(logs) < 2:
        return None
    margin = stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1) / math.sqrt(len(logs))
    return math.exp(logs.mean() - margin), math.exp(logs.mean() + margin)


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that have a score, the best first."""
    return sorted(
        (each for each in trials if each.score), key=lambda each: (-(each.score or 0), each.ticket, each.number)
    )


def judge(trials: Sequence[Trial], rescores: Sequence[Trial], cost: Callable[[Combination], int]) -> Leaderboard:
    """Rank the trials. Among leaders that are tied with the best, the one with the least `cost` to deploy wins."""
    order = ranked(trials)
    pooled = _pooled(order[:LEADERS], rescores)
    best = max(pooled, key=lambda each: pooled[each].mean())
    # Paired by program: programs differ far more than clients do.
    tied = [each for each in pooled if (interval(pooled[best] - pooled[each]) or (1, 1))[0] <= 1]
    winner = min(tied, key=lambda each: (cost(each), -pooled[each].mean()))
    count = len(pooled[best])
    if len(pooled) == 1:
        verdict = "It is the only combination that has a score to compare."
    elif len(tied) == 1:
        verdict = f"It is ahead of the other leaders beyond noise, over {count} validation programs."
    else:
        verdict = (
            f"{len(tied)} leaders cannot be told apart over {count} validation programs; "
            "this is the best of those that are cheapest to deploy."
        )

    def standing(trial: Trial) -> Standing:
        combination = trial.combination
        confirmed = math.exp(pooled[combination].mean()) if combination in pooled else None
        bounds = interval(np.log(trial.ratios))
        return Standing(
            combination._asdict(), trial.score or 0, bounds, confirmed, len(tied) > 1 and combination in tied
        )

    failures = tuple(
        {"policy": each.combination._asdict(), "error": each.error} for each in (*trials, *rescores) if each.error
    )
    return Leaderboard(winner._asdict(), verdict, tuple(map(standing, order)), _effects(order), failures)


def with_controls(board: Leaderboard, trials: Sequence[Trial], ratios: Mapping[str, Sequence[float]]) -> Leaderboard:
    """Add the controls, given their ratios on the programs that scored the trials, and say who beats them."""
    logs = {each.combination: np.log(each.ratios) for each in ranked(trials)}
    winner, controls, sentences = logs[Combination(**board.winner)], [], []
    for name, own in ratios.items():
        control = np.log(own)
        lead = math.exp((winner - control).mean()), interval(winner - control)
        controls.append(Control(name, math.exp(control.mean()), interval(control), *lead))
        ahead = [each for each, found in logs.items() if (interval(found - control) or (1, 1))[0] > 1]
        if not ahead:
            sentences.append(f"No client beats `{name}` beyond noise.")
        elif Combination(**board.winner) in ahead:
            sentences.append(f"The winner beats `{name}` beyond noise.")
        else:
            sentences.append(f"The winner does not beat `{name}` beyond noise.")
    return replace(board, controls=tuple(controls), learned=" ".join(sentences))


def policy_facts(client: Client, own: Sequence[float], prior: Sequence[float]) -> dict[str, Any]:
    """Return the leaderboard's fields on a client, given its and its prior's ratios with no search."""
    means = {"client": math.exp(np.log(own).mean()), "prior": math.exp(np.log(prior).mean())}
    return {"no_search": means | {"interval": interval(np.log(own) - np.log(prior))}, "importance": client.importance}


def _pooled(leaders: Sequence[Trial], rescores: Sequence[Trial]) -> dict[Combination, Logs]:
    """Return each leader's log ratios on the folds that all were scored on. Leave out a leader that failed on any."""
    failed = [each.combination for each in rescores if each.error and not each.contaminated]
    leaders = [each for each in leaders if each.combination not in failed] or leaders
    by_fold = [
        {
            each.fold: each.ratios
            for each in (leader, *rescores)
            if each.combination == leader.combination and each.score
        }
        for leader in leaders
    ]
    common = sorted(set.intersection(*map(set, by_fold)))
    return {
        leader.combination: np.log([ratio for fold in common for ratio in folds[fold]])
        for leader, folds in zip(leaders, by_fold, strict=True)
    }


def _effects(trials: Sequence[Trial]) -> tuple[Effect, ...]:
    """Fit an additive model of the components. Plain means would mislead, as some are tried more often than others."""
    levels = {kind: sorted({getattr(each.combination, kind) for each in trials}) for kind in Combination._fields}
    columns = [(kind, name) for kind, names in levels.items() if len(names) > 1 for name in names]
    if not columns:
        return ()
    design = np.array([[getattr(each.combination, kind) == name for kind, name in columns] for each in trials], float)
    logs = np.log([each.ratios for each in trials])
    fitted = np.linalg.lstsq(design - design.mean(axis=0), logs - logs.mean(axis=0), rcond=1e-9)[0]
    return tuple(
        Effect(kind, name, math.exp(row.mean()), interval(row), int(used.sum()))
        for (kind, name), row, used in zip(columns, fitted, design.T, strict=True)
    )
