"""Upgrades a client of format 1 or 2 as it is read.

Such a scorer only put choices in order, and saw the gain so far and the budget. It keeps what it learned of states and
sites, as it would score them before any evaluation. `anchoring_offsets` says where its 0 then lies.
"""

from typing import Any

import numpy as np

from supersonic.environment.episode import Vector
from supersonic.learning.models.prior import EFFECTS, MAX_SHIFT, Prior, normalised, shifted
from supersonic.learning.models.scorer import Network
from supersonic.learning.states import tokens

Parts = tuple[dict[str, Any], dict[str, Any]]
"""A client's manifest and its arrays."""

FIRST_CONTEXT = (0.0, 1.0, 0.0)
"""The gain so far and the shares of the budget that are left and spent, before any evaluation."""
SAMPLES = 256
SHIFT_PER_DEVIATION = 1.5
"""How far such a scorer is trusted: the shift of the chances for a score that is one standard deviation high."""


def upgraded(manifest: dict[str, Any], arrays: dict[str, Any]) -> Parts:
    if manifest["format"] == 1:
        manifest, arrays = _from_format_1(manifest, dict(arrays))
    return _from_format_2(manifest, dict(arrays)) if manifest["format"] <= 2 else (manifest, arrays)


def anchoring_offsets(network: Network, prior: Prior, walk: bool, timed: bool) -> Vector:
    """Return what to add to each action's scores, so that those above 0 are the ones to take.

    A walk never ends early. An edit must score well above its action's usual, and then be expected to pay. No
    timed edit is taken unmeasured, since one may cost many times what the best gains.
    """
    if walk or timed:
        weight, bias = network.layers[-1]
        beyond = 10 * np.abs(weight).sum(axis=1).max() + np.abs(bias).max() + 1
        return np.full(len(prior.actions), beyond if walk else -beyond, np.float32)
    needed = np.full(len(prior.actions), 10 * MAX_SHIFT, np.float32)
    for shift in np.linspace(MAX_SHIFT, SHIFT_PER_DEVIATION, 15):
        needed[shifted(prior.histograms, np.full(len(needed), shift)) @ EFFECTS > 0] = shift
    return -prior.usual_scores - needed / prior.slopes[0]


def _from_format_1(manifest: dict[str, Any], arrays: dict[str, Any]) -> Parts:
    """That format had its vocabulary as plain words, an input for a focus, no listed choices, and fewer effect bins."""
    manifest = manifest | {"choice_features": []}
    if manifest["combination"]["StatList"] in ("Word2vec", "Doc2vec"):
        manifest["state"] = {"hashes": tokens.hashes(manifest["state"]["words"])}
    arrays["scores.0.weight"] = arrays["scores.0.weight"][:, :-1]
    if "effects" in arrays:
        margin = (len(EFFECTS) - arrays["effects"].shape[1]) // 2
        arrays["effects"] = np.pad(arrays["effects"], ((0, 0), (margin, margin)))
    return manifest, arrays


def _from_format_2(manifest: dict[str, Any], arrays: dict[str, Any]) -> Parts:
    choice_size = len(arrays.get("choices.mean", ()))
    for group in ("state", "choices"):
        if f"{group}.mean" in arrays:
            arrays[f"{group}.bend"] = np.zeros_like(arrays[f"{group}.mean"])
    layers = list(Network.from_arrays(arrays, "scores").layers)
    weight, bias = layers[0]
    context = weight.shape[1] - choice_size - len(FIRST_CONTEXT) + np.arange(len(FIRST_CONTEXT))
    layers[0] = np.delete(weight, context, axis=1), bias + weight[:, context] @ np.array(FIRST_CONTEXT, np.float32)
    layers[-1] = np.pad(layers[-1][0], ((0, 1), (0, 0))), np.pad(layers[-1][1], (0, 1))
    network = Network(tuple(layers), choice_size)

    # Inputs are standardised, so normal samples show how the scores spread.
    inputs = np.random.default_rng(0).normal(size=(SAMPLES, layers[0][0].shape[1])).astype(np.float32)
    inputs[:, : network.inputs] *= "state.mean" in arrays
    scores = Network(tuple(layers))(inputs)[:, :-1]
    histograms = _histograms(manifest, arrays)
    slopes = np.full(2, SHIFT_PER_DEVIATION / (scores.std(axis=0).mean() + 1e-3), np.float32)
    prior = {"histograms": histograms, "means": histograms @ EFFECTS, "usual_scores": scores.mean(0), "slopes": slopes}
    arrays |= dict(network.arrays("scores")) | {f"prior.{name}": array for name, array in prior.items()}
    return manifest | {"importance": {}, "anchored": False}, arrays


def _histograms(manifest: dict[str, Any], arrays: dict[str, Any]) -> Vector:
    """Return the actions' histograms. The earliest clients have only a ranking, for which these make up a likeness."""
    ranks = {name: at for at, name in enumerate(manifest["ranking"])}
    rows = np.array([ranks.get(name, len(ranks) - 1) for name in manifest["actions"]])
    if "effects" in arrays:
        return arrays["effects"][rows]
    small = normalised(np.tile(np.exp(-np.abs(EFFECTS) / 0.05), (len(rows), 1)))
    return shifted(small, -rows / max(len(ranks), 1))
