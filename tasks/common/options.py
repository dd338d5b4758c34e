"""Parses the values of a task's options."""

import shlex
from collections.abc import Callable, Mapping

from supersonic.protocol import BadInput


def count(settings: Mapping[str, str], name: str) -> int:
    """Return an option as a whole number above zero, or raise `BadInput`."""
    text = settings[name]
    if not (text.isascii() and text.isdecimal() and len(text) < 13 and int(text)):
        raise BadInput(f"--{name} must be a whole number above zero, not '{text}'")
    return int(text)


def words(settings: Mapping[str, str], name: str) -> tuple[str, ...]:
    """Return an option split into words, as a shell would split it."""
    try:
        return tuple(shlex.split(settings[name]))
    except ValueError as error:
        raise BadInput(f"--{name} {settings[name]}: {error}") from None


def paths(value: str, exists: Callable[[str], bool]) -> list[str]:
    """Return the files of an option that may be repeated.

    Its values come joined by spaces, or quoted as for a shell. A name may have spaces too, so the longest run of words
    that `exists` is taken for one.
    """
    if exists(value):
        return [value]
    try:
        rest, found = shlex.split(value), list[str]()
    except ValueError:
        rest, found = value.split(), []
    while rest:
        count = next((each for each in range(len(rest), 1, -1) if exists(" ".join(rest[:each]))), 1)
        found.append(" ".join(rest[:count]))
        del rest[:count]
    return list(dict.fromkeys(found))
