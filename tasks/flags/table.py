"""Reads flags.toml, and says which of its flags a user's own options rule out. `supersonic-cc` imports this too."""

import functools
import pkgutil
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from supersonic_tasks.common.binary import assembly
from supersonic_tasks.common.builds.commands import level_of

LTO, PROFILE = "-flto", "-fprofile-use"
"""In a plan, each of these stands for all the flags that it takes with a compiler."""
INLINING = f"inlin|ipa-|^-O|^{LTO}|^{PROFILE}"
"""Matches the flags that decide what is inlined or specialised."""


@functools.cache
def text() -> str:
    return (pkgutil.get_data(__package__, "flags.toml") or b"").decode()


@functools.cache
def table() -> dict[str, Any]:
    return tomllib.loads(text())


def withdrawn() -> dict[str, str]:
    """Map each action that is no longer offered to the reason."""
    return {name: reason for reason, names in table()["withdrawn"].items() for name in names}


def flags_of(family: str, objective: str) -> list[str]:
    """Return every single flag that the table has for a compiler and an objective."""
    return [flag for part in (table()[family], table()[family][objective]) for flag in _listed(part)]


def profiled(family: str) -> dict[str, Any]:
    """Return the part of the table that is for plans with a profile."""
    part = table()[family]["profiled"]
    return part | {"flags": [*part["start"], *_listed(part)]}


def knob(flag: str) -> str:
    """Return the setting that a flag controls, without its `no-` or value. Flags of one knob replace each other."""
    positive = re.sub(r"^-([fm])no-", r"-\1", flag.replace("-mllvm=--", "-mllvm=-"))
    return re.sub(r"^((?:--param=|-mllvm=)?[^=]*).*", r"\1", positive)


def knobs_set_by(user_flags: Iterable[str]) -> set[str]:
    """Return the knobs that the user's flags set or imply, which no action may override."""
    taken = {knob(prefix + word) for word in user_flags for prefix in ("", "-mllvm=", "--param=")}
    return taken | {other for each in taken for other in table()["settles"].get(each, ())}


def forbidden(flags: Collection[str], user_flags: Iterable[str], assembly_text: str, fuses: bool) -> dict[str, str]:
    """Map each of the flags that a program must not have to the reason.

    `assembly_text` is its inline assembly, and `fuses` says whether its baseline has fused multiplications.
    """
    rules = {}
    if assembly.uses_frame_register(assembly_text):
        rules["no-omit-frame-pointer"] = "its assembly may use the frame pointer's register"
    if assembly.uses_stack(assembly_text):
        rules[f"{INLINING}|sibling|shrink-wrap"] = "its assembly uses the stack"
    if fuses:
        rules["expensive-optimizations"] = "that would change how an a * b + c rounds"
    taken = knobs_set_by(user_flags)
    reasons = {flag: reason for flag in flags for pattern, reason in rules.items() if re.search(pattern, flag)}
    return reasons | {flag: "a flag of its own decides that" for flag in flags if knob(flag) in taken}


def contracts(family: str, user_flags: Sequence[str]) -> bool:
    """Return whether the optimiser decides which multiplications to fuse, though the user did not ask for fast math."""
    modes = [word.partition("=")[2] for word in user_flags if word.startswith("-ffp-contract=")]
    loose = {"-ffast-math", "-funsafe-math-optimizations"}.intersection(user_flags) or level_of(user_flags) == "-Ofast"
    return not loose and (modes[-1] != "off" if modes else family == "gcc")


def target_flags(user_flags: Sequence[str]) -> list[str]:
    """Return those of the user's flags that choose a target."""
    return [
        word
        for before, word in zip(["", *user_flags], user_flags, strict=False)
        if (word.startswith(("-m", "--target=", "-target")) and word != "-mllvm") or before == "-target"
    ]


def fast_math(user_flags: Sequence[str]) -> list[str]:
    """Return the flags that keep the semantics of the user's `-Ofast` at another level.

    The user's own floating-point flags are repeated after `-ffast-math`, since they may undo a part of it.
    """
    if level_of(user_flags) != "-Ofast":
        return []
    about_math = r"-f[a-z-]*(math|signed-zeros|honor|fp-|approx|signaling|cx-|complex|excess|denormal)[\w=,-]*"
    return ["-ffast-math", *(word for word in user_flags if re.fullmatch(about_math, word, re.ASCII))]


def _listed(part: Mapping[str, Any]) -> Iterator[str]:
    """Yield the flags of one part of the table: each switch both ways, and `stem{a,b}` with each of its values."""
    for name in part.get("switches", ()):
        yield from (f"-f{name}", f"-fno-{name}")
    for flag in part["flags"]:
        stem, _, values = flag.removesuffix("}").partition("{")
        yield from (stem + value for value in values.split(","))
