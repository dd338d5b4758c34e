"""Builds a schedule of a pipeline. It runs in a worker, as Halide may crash or hang on a bad one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from supersonic_tasks.halide.measure import compilers, programs
from supersonic_tasks.halide.pipeline import bindings, edits, ports
from supersonic_tasks.halide.pipeline.ports import PIPELINE, Port
from supersonic_tasks.halide.schedule import printer


class Built:
    """A deserialised pipeline and its input parameters, ready to compile."""

    def __init__(self, folder: Path, file: str = PIPELINE, schedule: str = "") -> None:
        """Deserialise a pipeline, and apply `schedule`, which is Python source that defines `schedule(pipeline)`."""
        self.ports, self._externs = ports.load(folder), compilers.linked(folder)
        self.pipeline, inputs = bindings.deserialised((folder / file).read_bytes())
        for port in (each for each in self.ports if each.name in inputs):
            if port.kind == "scalar":
                bindings.estimate(inputs[port.name], port.value)
            else:
                dimensions = zip(port.fixed, port.mins, port.extents, strict=True)
                bindings.constrain(inputs[port.name], [(*fixed, low, extent) for fixed, low, extent in dimensions])
        if schedule:
            printer.run(schedule, self.pipeline)
        self.arguments = [_argument(each) for each in self.ports if each.kind != "output"]

    def write_program(self, program: Path) -> None:
        code, target = program.with_suffix(".o"), hl.get_host_target().with_feature(hl.TargetFeature.NoRuntime)
        self.pipeline.compile_to_object(str(code), self.arguments, programs.FUNCTION, target)
        programs.link(code, program, self._externs)
        code.unlink()

    def serialised(self) -> bytes:
        return edits.loadable(bytes(hl.serialize_pipeline(self.pipeline)))

    def write_library(self, program: Path) -> None:
        """Write the static library and its header beside the program and under its name, and link it from that."""
        code, header, target = program.with_suffix(".o"), program.with_suffix(".h"), hl.get_host_target()
        self.pipeline.compile_to_header(str(header), self.arguments, program.stem, target)
        header.write_text(f"#include <stdbool.h>\n{header.read_text()}")  # Halide leaves it out, and C needs it.
        target = target.with_feature(hl.TargetFeature.NoRuntime)
        self.pipeline.compile_to_object(str(code), self.arguments, f"{program.stem}_tuned", target)
        programs.link(programs.archive(code, header), program, self._externs, program.stem)

    def autoscheduled(self, name: str, options: Mapping[str, str]) -> bytes:
        """Apply the named autoscheduler, whose plugin is loaded, and return the serialised result."""
        sizes = {each.name: each for each in self.ports if each.kind == "output"}
        for func in self.pipeline.outputs():
            port = sizes[func.name()]
            func.set_estimates(list(zip(port.mins, port.extents, strict=True)))
        self.pipeline.apply_autoscheduler(hl.get_host_target(), hl.AutoschedulerParams(name, dict(options)))
        return self.serialised()


def _argument(port: Port) -> Any:
    kind = np.dtype(port.type)
    element = {"b": lambda _: hl.Bool(), "i": hl.Int, "u": hl.UInt, "f": hl.Float}[kind.kind](8 * kind.itemsize)
    if port.kind == "scalar":
        return hl.Param(element, port.name)
    return hl.ImageParam(element, len(port.extents), port.name)
