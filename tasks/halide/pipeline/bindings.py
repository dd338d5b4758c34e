"""Deserialises a pipeline into Halide's own objects, and gives its parameters what serialisation loses."""

from collections.abc import Mapping, Sequence
from typing import Any

import halide as hl

from supersonic_tasks.halide.pipeline.edits import loadable

_OF_DIMENSIONS = "min_constraint extent_constraint stride_constraint min_constraint_estimate extent_constraint_estimate"


def deserialised(content: bytes) -> tuple[Any, Mapping[str, Any]]:
    """Return the pipeline, and its inputs' parameters by name."""
    pipeline = hl.deserialize_pipeline(loadable(content))
    return pipeline, hl.serialize_pipeline(pipeline, get_params=True)[1]


def constrain(buffer: Any, dimensions: Sequence[Sequence[int | None]]) -> None:
    """Set each dimension's minimum, extent and stride, and then the estimates of the first two, as far as given."""
    for d, numbers in enumerate(dimensions):
        for name, number in zip(_OF_DIMENSIONS.split(), numbers, strict=False):
            getattr(buffer, f"set_{name}")(d, hl.Expr() if number is None else hl.Expr(number))


def estimate(scalar: Any, value: float) -> None:
    """The value gets the scalar's own type, as the autoschedulers put it in the scalar's place."""
    scalar.set_estimate(hl.cast(scalar.type(), hl.f64(value) if type(value) is float else value))
