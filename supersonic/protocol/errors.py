"""These errors reach the user as a message, and not as a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class SuperSonicError(Exception):
    """A program or the run failed."""


class BadInput(SuperSonicError, ValueError):
    """Something that the user gave cannot be used. The message names the cause."""


class NothingToTune(BadInput):
    """A valid program has nothing to improve. Raise this from `open`: the program is skipped, and does not fail."""


class BrokenContract(BadInput):
    """A task's answer breaks the contract in task.proto."""

    def __init__(self, fault: str, program: str = "") -> None:
        super().__init__(f"the task breaks its contract on {program}: {fault}" if program else fault)


class MachineFault(SuperSonicError):
    """The machine failed, not the candidate. The call is retried, and the failure is never cached or learned from."""


def some(names: Sequence[str], most: int = 1) -> str:
    """Return the first few names for a message, and say how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or nothing if none is near."""
    folded = {each.casefold(): each for each in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean '{folded[near[0]]}'?" if near else ""


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the known name that `name` spells, in any letter case."""
    names = list(known)
    for each in names:
        if each.casefold() == name.strip().casefold():
            return each
    raise BadInput(f"unknown {kind} '{name}'.{suggestion(name, names)} Known: {', '.join(names) or 'none'}")
