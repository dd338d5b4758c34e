"""What each action did in training, whatever the program: a histogram of its effects, and their mean.

An effect is the log of a gain. `--method prior` judges by these tables alone. A client's search begins from them too,
and shifts each choice's histogram by how far the policy scores it above or below its action's usual score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from supersonic.environment.episode import Mask, Vector, columns_of, is_listed
from supersonic.learning.models.scorer import Arrays
from supersonic.protocol import Choice

SIZES = 1e-4 * 2000 ** (np.arange(18) / 13)
EFFECTS = np.concatenate([-SIZES[::-1], [0], SIZES]).astype(np.float32)
"""The effect that each bin stands for; the first is a failure. Stored clients use these bins, so they cannot change."""
NONE = len(SIZES)
"""The index of the bin for no effect."""
UPSIDES = EFFECTS.clip(0)
"""Each bin's gain, given that a loss is not kept."""
PRIOR_TRIES = 2.0
"""Smooths each histogram, as if the action had also been tried this often with the effects of an average action."""
MAX_SHIFT = 5.0
SLOPES = np.concatenate([[0], np.geomspace(0.1, 10, 12)])
"""The shifts that are tried, for each standard deviation of the score."""
FIT_SAMPLE_SIZE = 4000
_SHIFT = (np.sign(EFFECTS) * (0.4 + 0.6 * np.abs(np.arange(len(EFFECTS)) - NONE) / NONE)).astype(np.float32)
_ARRAYS = ("histograms", "means", "usual_scores", "slopes")

Rows = NDArray[np.intp]


def bins_of(effects: ArrayLike) -> Rows:
    """Return the nearest bin to each effect, on a log scale. Minus infinity is a failure."""
    values = np.asarray(effects, float)
    sizes = 1 + np.searchsorted(np.sqrt(SIZES[1:] * SIZES[:-1]), np.abs(values))
    return np.where(values == -np.inf, 0, (NONE + np.sign(values) * sizes).clip(1)).astype(np.intp)


def normalised(weights: NDArray[np.floating]) -> Vector:
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)


def shifted(chances: Vector, shifts: NDArray[np.floating]) -> Vector:
    """Move each row's chances towards large gains, or by a negative shift towards large losses."""
    return normalised((chances + 1e-12) * np.exp(shifts.clip(-MAX_SHIFT, MAX_SHIFT)[:, None] * _SHIFT))


@dataclass(frozen=True, eq=False)
class Prior:
    """Each array but `slopes` has a row for each action."""

    actions: tuple[str, ...]
    histograms: Vector
    means: Vector
    usual_scores: Vector
    slopes: Vector
    """The shift that one unit of score is worth, for a plain action and for a listed choice."""

    @classmethod
    def of(cls, actions: tuple[str, ...], rows: Rows, effects: np.ndarray, weights: np.ndarray) -> Self:
        """Count recorded effects, each of the action in `rows`. With none, every effect is as likely as another."""
        counts = np.zeros((len(actions), len(EFFECTS)))
        np.add.at(counts, (rows, bins_of(effects)), weights)
        tries = counts.sum(axis=1) + PRIOR_TRIES
        # Pooled by action and not by outcome, so that one action with thousands of sites does not dominate.
        pooled = normalised(1e-3 + (counts / tries[:, None]).sum(axis=0))
        means = np.bincount(rows, weights * effects.clip(EFFECTS[0]), len(actions)) / tries
        unscored = np.zeros(len(actions), np.float32), np.zeros(2, np.float32)
        return cls(actions, normalised(counts + PRIOR_TRIES * pooled), means.astype(np.float32), *unscored)

    @classmethod
    def from_arrays(cls, actions: tuple[str, ...], arrays: Arrays) -> Self:
        prior = cls(actions, *(np.array(arrays[name], np.float32) for name in _ARRAYS))
        if [each.shape for each in prior.arrays().values()] != [
            (len(actions), len(EFFECTS)),
            *[(len(actions),)] * 2,
            (2,),
        ]:
            raise ValueError("its effects are for another number of actions")
        return prior

    def arrays(self) -> dict[str, Vector]:
        return {name: getattr(self, name) for name in _ARRAYS}

    def calibrated(self, rows: Rows, listed: Mask, scores: Vector, effects: np.ndarray, trusted: Mask) -> Self:
        """Return these tables with the slopes at which a policy's scores best explain the `trusted` effects."""
        usual = np.bincount(rows, scores, len(self.actions)) / np.bincount(rows, None, len(self.actions)).clip(1)
        slopes = np.zeros(2, np.float32)
        for kind in np.unique(listed[trusted]):
            own = np.random.default_rng(0).permutation(np.flatnonzero(trusted & (listed == kind)))[:FIT_SAMPLE_SIZE]
            above, chances, bins = scores[own] - usual[rows[own]], self.histograms[rows[own]], bins_of(effects[own])
            tried = SLOPES / (above.std() + 1e-6)
            fits = [np.log(shifted(chances, each * above)[np.arange(len(own)), bins]).sum() for each in tried]
            slopes[int(kind)] = tried[np.argmax(fits)]
        return replace(self, usual_scores=usual.astype(np.float32), slopes=slopes)

    def rows(self, choices: Sequence[Choice]) -> Rows:
        """Return the row of each choice's action, or -1 if it is unknown."""
        columns = columns_of(self.actions)
        return np.array([columns.get(each.action, -1) for each in choices], np.intp)

    def chances(self, choices: Sequence[Choice], scores: Vector | None = None) -> Vector:
        """Return a distribution over `EFFECTS` for each choice. An unknown action gets the mean histogram."""
        rows = self.rows(choices)
        chances = np.vstack([self.histograms, self.histograms.mean(axis=0)])[rows]
        above = np.zeros(len(rows)) if scores is None else np.where(rows < 0, 0, scores - self.usual_scores[rows])
        return shifted(chances, above * self.slopes[[int(is_listed(each)) for each in choices]])
