"""Carries a unit's unoptimised bitcode to the link, inside the object that the compiler made of it.

It lies in a top-level block of a kind that LLVM's reader skips. So the object is what it was to every other tool, and
the bitcode goes wherever the object does: into archives, into ccache, and to other machines.

`supersonic-cc` imports this module for every compilation, so it imports little.
"""

import json
import re
import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

FOR_SIZE = ("-Os", "-Oz")
BITCODE = b"BC\xc0\xde"
UNOPTIMISED = ("-Xclang", "-disable-llvm-passes", "-flto=full", "-w")
"""These flags make a command of clang's driver write its bitcode as the front end left it."""
_BLOCK = struct.pack("<I", 1 | 127 << 2 | 2 << 10)
"""Opens a block numbered 127, with abbreviations of two bits."""
_END = struct.Struct("<II16s")
_MARK = b"supersonic 1"
_NEEDS_ITS_PASSES = re.compile(
    r"-f(sanitize(-coverage.*)?=|sanitize-coverage|experimental-sanitize|profile-(?!update)|coverage-(data|notes|mapping)"
    r"|pass-plugin|plugin|whole-program|virtual-function|split-lto|unified-lto|memory-profile|xray|pseudo-probe|openmp"
    r"|embed-bitcode|enable-matrix|veclib|merge-functions|fat-lto).*|-(coverage-data-file|coverage-notes-file|mllvm).*"
)
_MEANING = re.compile(
    r"-O.*|-target-(cpu|feature) .*|-stack-protector .*|-relaxed-aliasing|-m(function-return|speculative|harden).*"
    r"|-f(wrapv|trapv|exceptions|fast-math|finite-math-only|fp-contract=.*|no-builtin.*|no-delete-null.*)"
    r"|-D _(FORTIFY_SOURCE|GLIBCXX_ASSERTIONS|LIBCPP_HARDENING).*"
)


class Cargo(NamedTuple):
    """What an object carries."""

    triple: str
    level: str
    dialect: str
    """The flags that bear on what a C++ inline function does, or "" for C."""
    flags: Sequence[str]
    """The driver's `-f` and `-m` flags, which no plan may override."""
    bitcode: bytes
    """This is empty if the unit must be used as the compiler made it: it is instrumented, or is not built for size."""


def cargo_of(job: Sequence[str], words: Sequence[str], bitcode: bytes) -> Cargo:
    """Describe a unit by its `clang -cc1` job and the words of its command."""
    pairs = [f"{one} {other}" for one, other in pairwise(job) if not one.startswith(("-O", "-f", "-m"))]
    level = ([""] + [each for each in job if each.startswith("-O")])[-1]
    dialect = " ".join(["c++", *filter(_MEANING.fullmatch, (*job, *pairs))]) if "++" in job[-2] else ""
    usable = level in FOR_SIZE and job[-2] != "ir" and not any(map(_NEEDS_ITS_PASSES.fullmatch, _without_defaults(job)))
    flags = [each for each in words if re.match("-[fm]", each) and "/" not in each]
    return Cargo(job[job.index("-triple") + 1], level, dialect, flags, bitcode if usable else b"")


def _without_defaults(job: Sequence[str]) -> list[str]:
    """The driver itself gives some `-mllvm` options, for the processor's code generator."""
    own = {
        at for at, each in enumerate(job[1:]) if re.match("-(arm|riscv|x86|aarch64)-|-enable-machine-outliner", each)
    }
    return [each for at, each in enumerate(job) if at not in own]


def loaded(content: bytes, cargo: Cargo) -> bytes:
    """Return an object's bitcode with a cargo added."""
    about = json.dumps(cargo[:-1]).encode()
    body = about + cargo.bitcode
    body = bytes(-len(body) % 4) + body + _END.pack(len(about), len(cargo.bitcode), _MARK)
    return content + _BLOCK + struct.pack("<I", len(body) // 4) + body


def cargo_in(content: bytes) -> Cargo | None:
    end = len(content) - _END.size
    about, bitcode, mark = _END.unpack_from(content, end) if end > 0 else (0, 0, b"")
    if mark.rstrip(b"\0") != _MARK:
        return None
    return Cargo(*json.loads(content[end - bitcode - about : end - bitcode]), bitcode=content[end - bitcode : end])  # type: ignore[misc]
