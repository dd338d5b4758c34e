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
from supersonic_tasks.halide.pipeline import bindings, ports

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


def pipeline(source: Path, folder: Path, settings: Mapping[str, str], autoscheduler: str) -> tuple[Any, list[str]]:
    """Return the generator's pipeline, and the names of its inputs in order."""
    program, file = folder / "generator", folder / "generator.hlpipe"
    library = Path(hl.install_dir(), "lib64")
    linking = [str(_main()), f"-L{library}", f"-Wl,-rpath,{library}", "-lHalide", "-lpthread", "-ldl"]
    if not program.exists():
        _compile([source, *shlex.split(settings["cflags"]), *linking, "-o", program])
    if not (names := _run([program]).split()):
        raise BadInput("registers no generator: it needs HALIDE_REGISTER_GENERATOR")
    parameters = map("=".join, ports.parameters(settings["parameter"]).items())
    _run([program, file, autoscheduler, chosen(settings["generator"], names), *parameters])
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


def _main() -> Path:
    built_with = repr((metadata.version("halide"), compiler("c++")))
    key = hashlib.sha256(_MAIN.read_bytes() + built_with.encode()).hexdigest()[:16]
    return provided(f"halide-generator/{key}", lambda new: _compile(["-c", _MAIN, "-o", new / "main.o"])) / "main.o"


def _compile(arguments: Sequence[Path | str]) -> None:
    includes = (f"-I{Path(hl.install_dir(), each)}" for each in ("include", "share/tools"))
    done = execution.run([*compiler("c++"), "-std=c++17", "-w", "-fPIC", *includes, *arguments], Limits())
    if done.status:
        lines = done.stderr.decode(errors="replace").splitlines()
        errors = [each for each in lines if "error" in each or "undefined" in each or "multiple definition" in each]
        raise BadInput(f"does not compile: {' '.join((errors or lines)[:_MESSAGE_LINES]) or done.message}")
