"""Compiles a C++ generator with generator.cpp, and runs it for its pipeline."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from supersonic.protocol import BadInput
from supersonic.protocol.errors import suggestion
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.halide.measure.compilers import compile_cpp, compiler, halide_folder
from supersonic_tasks.halide.pipeline import bindings, ports

_MAIN = Path(__file__).with_name("generator.cpp")
HEADER = _MAIN.with_name("inputs.h")


def chosen(wanted: str, names: Sequence[str]) -> str:
    """Return the generator that the user named, or the only one."""
    if wanted and wanted not in names:
        raise BadInput(f"has no generator '{wanted}'.{suggestion(wanted, names)}")
    if not wanted and len(names) > 1:
        raise BadInput(f"has several generators: choose one of {', '.join(names)} with --generator")
    return wanted or names[0]


def pipeline(source: Path, folder: Path, settings: Mapping[str, str], autoscheduler: str) -> tuple[Any, list[str]]:
    """Return the generator's pipeline, and the names of its inputs in order."""
    program, file = folder / "generator", folder / "generator.hlpipe"
    if not program.exists():
        compile_cpp([source, *shlex.split(settings["cflags"]), built(_MAIN, "-c"), *linking(), "-o", program])
    if not (names := _run([program]).split()):
        raise BadInput("registers no generator: it needs HALIDE_REGISTER_GENERATOR")
    parameters = map("=".join, ports.parameters(settings["parameter"]).items())
    _run([program, file, autoscheduler, chosen(settings["generator"], names), *parameters])
    return restored(file)


def restored(file: Path) -> tuple[Any, list[str]]:
    """Return a pipeline that C++ code wrote with inputs.h, and the names of its inputs in order."""
    made, inputs = bindings.deserialised(file.read_bytes())
    described = json.loads(Path(f"{file}.json").read_text())
    for each in (each for each in described if each["name"] in inputs):
        bindings.constrain(inputs[each["name"]], each.get("dimensions", ()))
        if values := [value for value in each.get("values", ()) if value is not None]:
            bindings.estimate(inputs[each["name"]], values[0])
    return made, [each["name"] for each in described]


def _run(command: Sequence[Path | str]) -> str:
    done = execution.run(command, Limits())
    if done.status:
        hint = " Give a generator's parameters as --parameter NAME=VALUE." * ("GeneratorParam" in done.message)
        raise BadInput(f"fails as it generates: {done.message}{hint}")
    return done.stdout.decode(errors="replace")


def linking() -> list[str]:
    library = halide_folder() / "lib64"
    return [f"-L{library}", f"-Wl,-rpath,{library}", "-lHalide", "-lpthread", "-ldl"]


def built(source: Path, *flags: str) -> Path:
    """Return what one of our C++ sources compiles to. It is kept, as Halide's header takes seconds."""
    built_with = repr((metadata.version("halide"), compiler("c++"), flags))
    key = hashlib.sha256(source.read_bytes() + HEADER.read_bytes() + built_with.encode()).hexdigest()[:16]
    name = f"{source.stem}.o" if "-c" in flags else f"{source.stem}.so"
    arguments: list[Path | str] = [source, "-iquote", HEADER.parent, *flags]
    return provided(f"halide-{source.stem}/{key}", lambda new: compile_cpp([*arguments, "-o", new / name])) / name
