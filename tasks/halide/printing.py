"""A schedule as Python and as C++. The Python text is also what every evaluation runs."""

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence

from supersonic_tasks.halide.analysis import Func
from supersonic_tasks.halide.directives import Argument, Chain, Handle, Variable

_TAKEN = ("hl", "pipeline", "schedule", "Func", "Var", "RVar", "xi", "yi", "xo", "yo", "ro", "ri", "slice")
_AS_PIPELINE = "pipeline = hl.Pipeline(pipeline) if isinstance(pipeline, hl.Func) else pipeline"
_CPP = "auto bool case char const default delete do double float int long new short signed switch template this union"


class _Names:
    def __init__(self, funcs: Sequence[Func], chains: Sequence[Chain]) -> None:
        self.funcs = {each.name: each for each in funcs}
        self._used = {*_TAKEN, *_CPP.split(), *keyword.kwlist, *(f"u{d}" for d in range(16))}
        self._given: dict[object, str] = {}
        found = [each for chain in chains for each in (chain.handle, *(a for _, given in chain.calls for a in given))]
        self.variables = list(dict.fromkeys(each for each in found if isinstance(each, Variable)))
        mentioned = {each.func for each in found if isinstance(each, Handle | Variable)}
        self.mentioned = [each for each in reversed(funcs) if each.name in mentioned]

    def __call__(self, thing: Argument) -> str:
        if isinstance(thing, Handle):
            return self._name(thing, thing.func + "_partial" * bool(thing.factor))
        if not isinstance(thing, Variable):
            return str(thing)
        if thing.kind == "pure":  # Halide knows a variable by its name, so Funcs that share one share it here.
            name = self.funcs[thing.func].arguments[int(thing.key)]
            return self._name(name, name)
        return self._name(thing, f"{thing.func}_r{thing.key}") if thing.kind == "domain" else str(thing.key)

    def _name(self, key: object, wish: str) -> str:
        if key not in self._given:
            name = re.sub(r"\W", "_", wish, flags=re.ASCII)
            name = name if re.match("[A-Za-z]", name) else f"v{name}"
            while name in self._used:
                name += "_"
            self._used.add(name)
            self._given[key] = name
        return self._given[key]

    def declarations(self, cpp: bool) -> Iterator[tuple[str, str, str]]:
        """The type, name and value of everything that the calls mention."""
        for func in self.mentioned:
            yield "Func", self(Handle(func.name)), f"pipeline.get_func({func.index})"
        for name, each in {self(each): each for each in reversed(self.variables)}.items():
            owner, kind = (
                self(Handle(each.func)) if each.func else "",
                "RVar" if each.kind in ("domain", "part") else "Var",
            )
            made = "Var.outermost()" if each.key == "outermost" else f'{kind}("ss_{each.key}")'
            made = made.replace(".", "::") if cpp else f"hl.{made}"
            own = {"pure": f"{owner}.args()[{each.key}]", "domain": f"{owner}.rvars({each.stage - 1})[{each.key}]"}
            yield kind, name, own.get(each.kind, made)

    def statement(self, chain: Chain, cpp: bool) -> tuple[str, list[str]]:
        """The Func that it makes, if any, and its parts."""

        def argument(each: Argument) -> str:
            return self(each) if not isinstance(each, str) else each.replace(".", "::") if cpp else f"hl.{each}"

        head = self(chain.handle) + (f".update({chain.stage - 1})" if chain.stage else "")
        calls = [f".{method}({', '.join(map(argument, given))})" for method, given in chain.calls]
        made = self(Handle(chain.handle.func, chain.stage)) if chain.calls[-1][0] == "rfactor" else ""
        return made, [head + calls[0], *calls[1:]]


def python(funcs: Sequence[Func], chains: Sequence[Chain], remark: str = "") -> str:
    names = _Names(funcs, chains)
    lines = [_AS_PIPELINE]
    lines += [*(f"{name} = {value}" for _, name, value in names.declarations(cpp=False)), ""]
    for made, parts in (names.statement(each, cpp=False) for each in chains):
        start = f"{made} = " if made else ""
        lines += [start + parts[0]] if len(parts) == 1 else [f"{start}(", *(f"    {each}" for each in parts), ")"]
    body = "".join(f"    {line}".rstrip() + "\n" for line in [*lines, "return pipeline"])
    return f"{_comment('#', remark)}import halide as hl\n\n\ndef schedule(pipeline):\n{body}"


def cpp(funcs: Sequence[Func], chains: Sequence[Chain], remark: str = "") -> str:
    names = _Names(funcs, chains)
    lines = [*(f"{kind} {name} = {value};" for kind, name, value in names.declarations(cpp=True)), ""]
    for made, parts in (names.statement(each, cpp=True) for each in chains):
        lines.append((f"Func {made} = " if made else "") + "\n        ".join(parts) + ";")
    body = "".join(f"    {line}".rstrip() + "\n" for line in ["using namespace Halide;", *lines])
    return (
        f'{_comment("//", remark)}#include "Halide.h"\n\ninline void schedule(Halide::Pipeline pipeline) {{\n{body}}}\n'
    )


def outline(funcs: Sequence[Func], chains: Sequence[Chain]) -> tuple[str, ...]:
    """The calls alone, with a line for each definition."""
    names = _Names(funcs, chains)
    return tuple("".join(names.statement(each, cpp=True)[1]) for each in chains)


def autoscheduled(name: str, options: Mapping[str, str]) -> dict[str, str]:
    """Files that run an autoscheduler, since the source that one prints does not always compile."""
    remark, plugin = f"Nothing faster than {name} was found. This applies it.", f"autoschedule_{name.lower()}"
    pairs = ", ".join(f'{{"{key}", "{value}"}}' for key, value in options.items())
    in_python = f"""# {remark}
import halide as hl


def schedule(pipeline):
    {_AS_PIPELINE}
    hl.load_plugin(f"{{hl.install_dir()}}/lib64/lib{plugin}.so")
    pipeline.apply_autoscheduler(hl.get_host_target(), hl.AutoschedulerParams("{name}", {dict(options)}))
    return pipeline
"""
    in_cpp = f"""// {remark}
#include "Halide.h"

inline void schedule(Halide::Pipeline pipeline) {{
    Halide::load_plugin("{plugin}");
    pipeline.apply_autoscheduler(Halide::get_host_target(), {{"{name}", {{{pairs}}}}});
}}
"""
    return {"schedule.py": in_python, "schedule.h": in_cpp}


def _comment(mark: str, text: str) -> str:
    return "".join(f"{mark} {line}\n" for line in text.splitlines())
