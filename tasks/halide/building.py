"""Builds a schedule of a pipeline. It runs in a worker, as Halide may crash or hang on a bad one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import halide as hl
import numpy as np

from supersonic_tasks.halide import ports, programs
from supersonic_tasks.halide.ports import PIPELINE, Port

LONG_EXTENT = 32
"""A dimension of at least this extent is made odd for the second check."""


@dataclass(frozen=True)
class Built:
    """A deserialised pipeline and its input parameters, ready to compile."""

    pipeline: Any
    arguments: list[Any]
    ports: Sequence[Port]

    @classmethod
    def of(cls, folder: Path, file: str = PIPELINE, schedule: str = "") -> Self:
        """Deserialise a pipeline, and apply `schedule`, which is Python source that defines `schedule(pipeline)`.

        A file that has its own ports beside it, as the user's scheduled pipeline has, gets their constraints.
        """
        path = folder / file
        described = ports.load(path.parent if (path.parent / ports.PORTS).exists() else folder)
        inputs = {each.name: parameter(each) for each in described if each.kind != "output"}
        pipeline = hl.deserialize_pipeline(path.read_bytes(), {name: each.parameter() for name, each in inputs.items()})
        if schedule:
            names: dict[str, Any] = {}
            exec(schedule, names)
            names["schedule"](pipeline)
        return cls(pipeline, list(inputs.values()), described)

    def write_program(self, program: Path) -> None:
        code, target = program.with_suffix(".o"), hl.get_host_target().with_feature(hl.TargetFeature.NoRuntime)
        self.pipeline.compile_to_object(str(code), self.arguments, programs.FUNCTION, target)
        programs.link(code, program)
        code.unlink()

    def write_library(self, stem: Path, program: Path) -> None:
        """Write the scheduled pipeline and its static library with this stem, and link the program from that."""
        Path(f"{stem}.hlpipe").write_bytes(hl.serialize_pipeline(self.pipeline))
        self.pipeline.compile_to_static_library(str(stem), self.arguments, stem.name, hl.get_host_target())
        programs.link(Path(f"{stem}.a"), program, stem.name)

    def autoscheduled(self, name: str, options: Mapping[str, str]) -> bytes:
        """Apply the named autoscheduler, and return the serialised result."""
        sizes = {each.name: each for each in self.ports if each.kind == "output"}
        for func in self.pipeline.outputs():
            port = sizes[func.name()]
            func.set_estimates(list(zip(port.mins, port.extents, strict=True)))
        hl.load_plugin(str(Path(hl.install_dir(), "lib64", f"libautoschedule_{name.lower()}.so")))
        self.pipeline.apply_autoscheduler(hl.get_host_target(), hl.AutoschedulerParams(name, dict(options)))
        return bytes(hl.serialize_pipeline(self.pipeline))

    def odd_sizes(self) -> list[list[Port]]:
        """Return ports to try in turn: outputs that no vector or tile divides, and the least inputs that they need."""
        query, found = self.pipeline.compile_to_callable(self.arguments, hl.get_host_target()), []
        for kinds in (("input", "output"), ("output",)):
            sized = [_shrunk(each) if each.kind in kinds else each for each in self.ports]
            arguments = list(map(_for_a_bounds_query, sized))
            try:
                query(*arguments)
            except hl.HalideError:  # The pipeline may constrain its sizes.
                continue
            found.append(list(map(_as_answered, sized, arguments)))
        return found


def _shrunk(port: Port) -> Port:
    pairs = zip(port.extents, port.fixed, strict=True)
    return replace(port, extents=[n if n < LONG_EXTENT or fixed else n - 3 - n % 2 for n, (_, fixed, _) in pairs])


def _for_a_bounds_query(port: Port) -> Any:
    if port.kind == "scalar":
        return np.dtype(port.type).type(port.value).item()
    buffer = hl.Buffer.make_bounds_query(_type(port), list(port.extents))
    buffer.set_min(list(port.mins))
    return buffer


def _as_answered(port: Port, query: Any) -> Port:
    dimensions = [query.dim(d) for d in range(len(port.extents))]
    return replace(port, mins=[d.min() for d in dimensions], extents=[d.extent() for d in dimensions])


def _type(port: Port) -> Any:
    kind = np.dtype(port.type)
    if kind.kind == "b":
        return hl.Bool()
    return {"i": hl.Int, "u": hl.UInt, "f": hl.Float}[kind.kind](8 * kind.itemsize)


def parameter(port: Port) -> Any:
    """Return an input's `Param` or `ImageParam`, with its estimates and constraints."""
    if port.kind == "scalar":
        scalar = hl.Param(_type(port), port.name)
        scalar.set_estimate(np.dtype(port.type).type(port.value).item())
        return scalar
    image = hl.ImageParam(_type(port), len(port.extents), port.name)
    image.set_estimates(list(zip(port.mins, port.extents, strict=True)))
    for d, (low, extent, stride) in enumerate(port.fixed):
        image.dim(d).set_stride(hl.Expr() if stride is None else stride)
        if low is not None:
            image.dim(d).set_min(low)
        if extent is not None:
            image.dim(d).set_extent(extent)
    return image
