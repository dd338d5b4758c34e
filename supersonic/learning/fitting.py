"""Fits the effect model to a survey's real transitions, and trusts it only as far as it predicts held-out ones."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.environment.encoder import ChoiceInputs
from supersonic.environment.episode import Vector, columns_of
from supersonic.learning.models.effects import EFFECTS, LISTED, PLAIN, Correction, EffectModel, bins_of, normalised
from supersonic.learning.models.scorer import Network
from supersonic.learning.training.experience import SHARED, Experience

ROUND_WEIGHTS = {0: 0.15, 1: 0.6, 2: 1.0, SHARED: 0.6}
"""The weight of a whole-program edit, by round. A later round began nearer to where a client starts."""
PRIOR_TRIES = 2.0
"""Smooths each histogram, as if the action had also been tried this often with the effects of an average action."""
HOLD_OUT_EVERY = 4
"""One project in this many is held out, or one program in this many if there are too few projects."""
WIDTH, CODE_SIZE, BATCH = 64, 8, 256
CHECK_EVERY, PATIENCE = 20, 6
EPOCHS, MIN_UPDATES, MAX_UPDATES = 60, 140, 1500
ADAMW: dict[str, Any] = {"lr": 3e-3, "weight_decay": 2.0, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
MIN_IMPROVEMENT = 0.003
"""A network is left out unless it adds this much log-likelihood per held-out transition."""


@dataclass(frozen=True)
class _Dataset:
    """The transitions of one kind of choice, as arrays with a row for each."""

    inputs: Vector
    actions: NDArray[np.intp]
    effects: NDArray[np.float64]
    weights: NDArray[np.float64]
    held_out: NDArray[np.bool_]


def fit(experience: Experience, inputs: ChoiceInputs, actions: tuple[str, ...], walk: bool) -> EffectModel:
    """Fit each action's histogram, and a correction for each kind of choice if it predicts held-out data better."""
    tables = {kind: rows for kind in (PLAIN, LISTED) if (rows := _dataset(experience, inputs, actions, kind, walk))}
    training = _histograms(tables.values(), len(actions), include_held_out=False)
    corrections: dict[str, Correction] = {}
    errors = {}
    for kind, rows in tables.items():
        if rows.held_out.all() or not rows.held_out.any():
            continue
        correction = _train_correction(rows, training) if rows.inputs.shape[1] else None
        held, prior = rows.held_out, training[rows.actions[rows.held_out]]
        predicted = normalised(prior * correction(rows.inputs[held], rows.actions[held])) if correction else prior
        errors[kind] = {
            "transitions": int(held.sum()),
            "error": _error(predicted, rows.effects[held]),
            "error_by_action": _error(prior, rows.effects[held]),
        }
        if correction:
            corrections[kind] = correction
    histograms = _histograms(tables.values(), len(actions), include_held_out=True)
    return EffectModel(actions, histograms, corrections, errors)


def _error(chances: Vector, effects: NDArray[np.float64]) -> float:
    """Return the mean absolute error of the predicted median effect, on the transitions that did not fail."""
    below_median = chances[:, 1:].cumsum(axis=1) < chances[:, 1:].sum(axis=1)[:, None] / 2
    medians = EFFECTS[below_median.sum(axis=1) + 1]
    measured = np.isfinite(effects)
    return float(np.abs(medians - effects)[measured].mean()) if measured.any() else 0.0


def _dataset(
    experience: Experience, inputs: ChoiceInputs, actions: tuple[str, ...], kind: str, walk: bool
) -> _Dataset | None:
    columns, programs = columns_of(actions), experience.programs
    projects = list(dict.fromkeys(experience.projects[each] for each in programs))
    held = set(programs[1::HOLD_OUT_EVERY])
    if len(projects) >= HOLD_OUT_EVERY:
        held = {each for each in programs if experience.projects[each] in projects[1::HOLD_OUT_EVERY]}
    found = [
        (sweep, each)
        for sweep in experience.sweeps
        for each in sweep.transitions
        if each.choice.action in columns and bool(each.choice.site or each.choice.features) == (kind == LISTED)
    ]
    if not found:
        return None
    given = np.array([inputs.state.of_observation(experience.seen(sweep, each.before)) for sweep, each in found])
    if kind == LISTED:
        given = np.hstack([given, inputs([each.choice for _, each in found])])
    return _Dataset(
        given.astype(np.float32),
        np.array([columns[each.choice.action] for _, each in found]),
        np.array([each.effect for _, each in found]),
        np.array([1.0 if walk or kind == LISTED else ROUND_WEIGHTS[sweep.round] for sweep, _ in found]),
        np.array([sweep.program in held for sweep, _ in found]),
    )


def _histograms(tables: Iterable[_Dataset], actions: int, include_held_out: bool) -> Vector:
    counts, pooled = np.zeros((actions, len(EFFECTS))), np.full(len(EFFECTS), 1e-3)
    for rows in tables:
        weights = rows.weights if include_held_out else np.where(rows.held_out, 0.0, rows.weights)
        np.add.at(counts, (rows.actions, bins_of(rows.effects)), weights)
    # Pooled by action and not by transition, so that one action with thousands of sites does not dominate.
    pooled += (counts / (counts.sum(axis=1, keepdims=True) + PRIOR_TRIES)).sum(axis=0)
    return normalised(counts + PRIOR_TRIES * normalised(pooled))


def _train_correction(rows: _Dataset, histograms: Vector) -> Correction | None:
    """Train with early stopping on the held-out transitions. Return `None` if it never beats the histograms."""
    import torch
    from torch.optim.adamw import adamw  # The class `AdamW` would import torch's compiler, which takes seconds.

    from supersonic.learning.algorithms.tensors import TorchNetwork

    torch.set_num_threads(1)
    rng, blank = np.random.default_rng(0), np.zeros(len(EFFECTS), np.float32)
    network = TorchNetwork(Network.fresh(rows.inputs.shape[1] + CODE_SIZE, (WIDTH, WIDTH), blank, rng))
    codes = torch.nn.Parameter(torch.tensor(rng.normal(0, 0.5, (len(histograms), CODE_SIZE)), dtype=torch.float32))
    inputs, actions, prior = torch.tensor(rows.inputs), torch.tensor(rows.actions), torch.tensor(np.log(histograms))
    bins, weights = torch.tensor(bins_of(rows.effects)), torch.tensor(rows.weights, dtype=torch.float32)

    def loss(chosen: NDArray[np.intp]) -> torch.Tensor:
        logits = prior[actions[chosen]] + network(torch.cat([inputs[chosen], codes[actions[chosen]]], 1))
        each = torch.nn.functional.cross_entropy(logits, bins[chosen], reduction="none")
        return (each * weights[chosen]).sum() / weights[chosen].sum()

    training, held = np.flatnonzero(~rows.held_out), np.flatnonzero(rows.held_out)
    parameters: list[torch.Tensor] = [codes, *network.parameters()]
    means, squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
    steps = [torch.tensor(0.0) for _ in parameters]
    with torch.no_grad():
        best_loss, best, waited = loss(held).item() - MIN_IMPROVEMENT, None, 0
    for update in range(1, min(MAX_UPDATES, max(MIN_UPDATES, EPOCHS * len(training) // BATCH)) + 1):
        batch = rng.choice(training, min(BATCH, len(training)), replace=False)
        gradients = list(torch.autograd.grad(loss(batch), parameters))
        with torch.no_grad():
            adamw(parameters, gradients, means, squares, [], steps, amsgrad=False, maximize=False, **ADAMW)
        if update % CHECK_EVERY == 0:
            with torch.no_grad():
                held_loss = loss(held).item()
            waited = 0 if held_loss < best_loss - MIN_IMPROVEMENT else waited + 1
            if held_loss < best_loss:
                best_loss, best = held_loss, Correction(codes.detach().numpy().copy(), network.export())
            if waited >= PATIENCE or not math.isfinite(held_loss):
                break
    return best
