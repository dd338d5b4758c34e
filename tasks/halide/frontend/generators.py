"""Compiles a C++ generator with generator.cpp, and runs it for its pipeline."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import halide as hl

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.halide.measure.compilers import compiler
from supersonic_tasks.halide.pipeline import bindings

SUFFIXES = (".cpp", ".cc", ".cxx")
_MAIN = Path(__file__).with_name("generator.cpp")
_MESSAGE_LINES = 6


def chosen(wanted: str, names: Sequence[str]) -> str:
    """Return the generator that the user named, or the only one."""
    if wanted and wanted not in names:
        raise BadInput(f"has no generator '{wanted}'.{suggestion(wanted, names)}")
    if not wanted and len(names) > 1:
        raise BadInput(f"has several generators: choose one of {', '.join(names)} with --generator")
    return wanted or names[0]


class Generator:
    def __init__(self, source: Path, folder: Path, name: str, flags: str, parameters: Mapping[str, str]) -> None:
        self._program, self._parameters = folder / "generator", parameters
        library = Path(hl.install_dir(), "lib64")
        linking = [str(_main()), f"-L{library}", f"-Wl,-rpath,{library}", "-lHalide", "-lpthread", "-ldl"]
        if not self._program.exists():
            _compile([source, *shlex.split(flags), *linking, "-o", self._program])
        if not (names := self._run([]).split()):
            raise BadInput("registers no generator: it needs HALIDE_REGISTER_GENERATOR")
        self._name = chosen(name, names)

    def pipeline(self, autoscheduler: str) -> tuple[Any, list[str]]:
        """Return the pipeline, and the names of its inputs in order."""
        file = self._program.with_suffix(".hlpipe")
        self._run([str(file), autoscheduler, self._name, *map("=".join, self._parameters.items())])
        pipeline, inputs = bindings.deserialised(file.read_bytes())
        described = json.loads(Path(f"{file}.json").read_text())
        for each in (each for each in described if each["name"] in inputs):
            bindings.constrain(inputs[each["name"]], each.get("dimensions", ()))
            if values := [value for value in each.get("values", ()) if value is not None]:
                bindings.estimate(inputs[each["name"]], values[0])
        return pipeline, [each["name"] for each in described]

    def _run(self, arguments: Sequence[str]) -> str:
        done = execution.run([self._program, *arguments], Limits())
        if done.status:
            hint = " Give a generator's parameters as --parameter NAME=VALUE." * ("GeneratorParam" in done.message)
            raise BadInput(f"fails as it generates: {done.message}{hint}")
        return done.stdout.decode(errors="replace")


def _main() -> Path:
    identity = hashlib.sha256(
        _MAIN.read_bytes() + repr((metadata.version("halide"), compiler("c++"))).encode()
    ).hexdigest()
    return (
        provided(f"halide-generator/{identity[:16]}", lambda new: _compile(["-c", _MAIN, "-o", new / "main.o"]))
        / "main.o"
    )


def _compile(arguments: Sequence[Path | str]) -> None:
    includes = (f"-I{Path(hl.install_dir(), each)}" for each in ("include", "share/tools"))
    done = execution.run([*compiler("c++"), "-std=c++17", "-w", "-fPIC", *includes, *arguments], Limits())
    if done.status:
        lines = done.stderr.decode(errors="replace").splitlines()
        errors = [each for each in lines if "error" in each or "undefined" in each or "multiple definition" in each]
        raise BadInput(f"does not compile: {' '.join((errors or lines)[:_MESSAGE_LINES]) or done.message}")
