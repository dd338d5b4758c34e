"""LLVM's textual pass pipeline as a tree that can be edited."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_TOKEN = re.compile(r"([^<(),]+)(?:<([^>]*)>)?|[(),]")


class Pass(NamedTuple):
    """A pass, or an adaptor such as `function(...)`, whose nested pipeline is `inner`."""

    name: str
    parameters: str | None = None
    inner: "Pipeline | None" = None


Pipeline = tuple[Pass, ...]


def parse(text: str) -> Pipeline:
    levels: list[list[Pass]] = [[]]
    for token in _TOKEN.finditer(text.strip()):
        if token[0] == "(":
            levels.append([])
        elif token[0] == ")":
            inner = tuple(levels.pop())
            levels[-1][-1] = levels[-1][-1]._replace(inner=inner)
        elif token[0] != ",":
            levels[-1].append(Pass(token[1], token[2]))
    return tuple(levels[0])


def render(pipeline: Pipeline) -> str:
    return ",".join(
        each.name
        + ("" if each.parameters is None else f"<{each.parameters}>")
        + ("" if each.inner is None else f"({render(each.inner)})")
        for each in pipeline
    )


def leaves(pipeline: Pipeline) -> Iterator[Pass]:
    """Yield the passes in order, without the adaptors around them."""
    for each in pipeline:
        if each.inner is None:
            yield each
        else:
            yield from leaves(each.inner)


def rewrite(pipeline: Pipeline, change: Callable[[Pass], Pass | None]) -> Pipeline:
    """Replace each pass by `change(pass)`, or remove it if that is None.

    An adaptor that is left empty is removed too, since `opt` cannot parse one.
    """
    kept = []
    for each in pipeline:
        if each.inner is None:
            if changed := change(each):
                kept.append(changed)
        elif inner := rewrite(each.inner, change):
            kept.append(Pass(each.name, each.parameters, inner))
    return tuple(kept)
