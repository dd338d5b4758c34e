"""Finds a gcc or clang, and the flags of flags.toml that it accepts."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process import execution, locks
from supersonic_tasks.common.process.execution import Finished, Limits
from supersonic_tasks.flags import table

_LTO: Mapping[str, Sequence[Sequence[str]]] = {
    "gcc": [("-flto=auto",), ("-flto",)],
    "clang": [("-flto",), ("-flto", "-fuse-ld=lld")],
}
_COMPILER_NAME = re.compile(
    r"(?<![^\s=\"';&(])(?:[^\s=\"';&(]*[/-])?(?:gcc|g\+\+|clang\+\+|clang)(?:-[\d.]+)?(?![^\s\"';&)])"
)


@dataclass(frozen=True)
class Compiler:
    """An installed compiler, whose `family` is "gcc" or "clang"."""

    command: tuple[str, ...]
    family: str
    fingerprint: str
    machine: str


@dataclass(frozen=True)
class Offer:
    """The levels, flags and bundles of flags that a compiler accepts."""

    levels: Mapping[str, Sequence[str]]
    """Maps each `-O` level to the flags that would change nothing at that level."""
    flags: Sequence[str]
    bundles: Mapping[str, Sequence[str]]
    profiled: Sequence[str] = ()
    """The flags, and the names of the bundles, that are offered on top of a profile."""
    lto: Sequence[str] = ()
    """The flags with which it does link-time optimisation, if it can."""


def as_arguments(flags: Sequence[str]) -> list[str]:
    """Return flags as command-line arguments, in which `-mllvm=X` becomes two words."""
    arguments = []
    for flag in flags:
        arguments += flag.split("=", 1) if flag.startswith("-mllvm=") else [flag]
    return arguments


def find(name: str, build: str) -> Compiler:
    """Return the compiler `name`, else the one that the build command names, else gcc, else a clang."""
    name = name or next(filter(shutil.which, [*_COMPILER_NAME.findall(build), "gcc"]), "")
    if not name:
        clang = toolchain.find("")
        command = (clang.clang, *clang.flags)
    elif found := shutil.which(name):
        command = (os.path.abspath(found),)
    else:
        raise BadInput(f"--cc {name}: no such program")
    try:
        macros = _ask([*command, "-dM", "-E"]).stdout
    except OSError as error:
        raise BadInput(f"--cc {name}: {error.strerror}") from None
    if b"__GNUC__" not in macros:
        raise BadInput(f"--cc {name}: this is neither gcc nor clang")
    family = "clang" if b"__clang__" in macros else "gcc"
    match = re.search(rb"__VERSION__ \D*([\d.]*)", macros)
    version = match[1].decode() if match else ""
    identity = hashlib.sha256(repr((sorted(macros.splitlines()), os.stat(command[0]).st_size)).encode()).hexdigest()
    fingerprint = f"{family}-{version}-{identity[:12]}"
    return Compiler(command, family, fingerprint, _ask([*command, "-dumpmachine"]).stdout.decode().strip())


def offer(compiler: Compiler, objective: str, user_flags: Sequence[str]) -> Offer:
    """Return what the compiler accepts of the objective's table. The answer is cached on disk.

    Those of `user_flags` that choose a target are taken into account.
    """
    target = table.target_flags(user_flags)
    command = [*compiler.command, *target]

    def accepted(flags: Sequence[str]) -> bool:
        return _ask([*command, "-O2", *as_arguments(flags), "-Werror", "-S", "-o", "-"]).outcome() == "ok"

    def links(flags: Sequence[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.c").write_text("int main(void) { return 0; }")
            return not execution.run([*command, "-O2", *flags, "a.c"], Limits(60), folder).status

    def ineffective(level: str, flags: Sequence[str]) -> list[str]:
        printed = _ask([*command, level, "-Q", "--help=optimizers", "-S", "-o", os.devnull]).stdout.decode()
        states = re.findall(r"^ +-f([\w-]+)\s+\[(en|dis)abled\]", printed, re.M) if compiler.family == "gcc" else []
        return sorted({f"-f{name}" if state == "en" else f"-fno-{name}" for name, state in states}.intersection(flags))

    def ask(folder: Path) -> None:
        if (done := _ask([*command, "-S", "-o", "-"])).outcome() != "ok":
            raise BadInput(f"{Path(command[0]).name} refuses {' '.join(target)}: {done.message.splitlines()[0]}")
        flags, every_level = table.flags_of(compiler.family, objective), table.table()["levels"][objective]
        bundles = {name: each.split() for name, each in table.table()[compiler.family][objective]["bundles"].items()}
        profiled = table.profiled(compiler.family) if objective == "speed" else {"flags": [], "bundles": {}}
        flags = list(dict.fromkeys([*flags, *profiled["flags"]]))
        bundles |= {name: each.split() for name, each in profiled["bundles"].items()}
        with locks.working(), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            verdicts = pool.map(accepted, [[flag] for flag in flags])
            flags = [flag for flag, ok in zip(flags, verdicts, strict=True) if ok]
            levels = {level: ineffective(level, flags) for level in every_level if accepted([level])}
            bundles = {name: each for name, each in bundles.items() if accepted(each)}
        flags = [each for each in flags if each in profiled["flags"] or not all(each in at for at in levels.values())]
        found = {"levels": levels, "flags": flags, "bundles": bundles}
        if objective == "speed":
            found["profiled"] = [
                each for each in (*flags, *bundles) if each in (*profiled["flags"], *profiled["bundles"])
            ]
            found["lto"] = next((each for each in _LTO[compiler.family] if links(each)), ())
        (folder / "offer.json").write_text(json.dumps(found))

    key = hashlib.sha256(repr((table.text(), objective, target)).encode()).hexdigest()[:12]
    return Offer(**json.loads((provided(f"built/{compiler.fingerprint}-{key}", ask) / "offer.json").read_text()))


def _ask(command: Sequence[str]) -> Finished:
    return execution.run([*command, "-x", "c", os.devnull], Limits(60), variables={"LC_ALL": "C"})
