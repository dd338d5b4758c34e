"""Prints a schedule as Python and as C++. The Python source is also what every evaluation runs."""

import json
import keyword
import re
from collections.abc import Iterator, Sequence
from typing import Any

from supersonic_tasks.halide.pipeline.definitions import Expression
from supersonic_tasks.halide.schedule import finders
from supersonic_tasks.halide.schedule.calls import Argument, Chain, Handle, Level, Schedule, Variable
from supersonic_tasks.halide.schedule.specialisations import OPERATORS

_RESERVED = ("hl", "pipeline", "funcs", "find_funcs", "find_parameter", "isinstance", *keyword.kwlist)
_IN_PYTHON = {"&&": "&", "||": "|"}
_AS_PIPELINE = "pipeline = hl.Pipeline(pipeline) if isinstance(pipeline, hl.Func) else pipeline"


class _Names:
    """Gives each Func and variable of a schedule a unique identifier, and prints the code that uses them."""

    def __init__(self, schedule: Schedule, cpp: bool, suffix: str = "") -> None:
        """`suffix` ends every identifier. In C++, no list could hold all the keywords and macros to avoid."""
        self._funcs, self._cpp = {each.name: each for each in schedule.funcs}, cpp
        self._used, self._suffix = set(_RESERVED), suffix
        self._identifiers: dict[object, str] = {}
        found: list[Argument] = []
        for chain in schedule.chains:
            found.append(chain.handle)
            for each in (each for _, arguments in chain.calls for each in arguments):
                found += (each.handle, each.variable) if isinstance(each, Level) else (each,)
        self._variables = list(dict.fromkeys(each for each in found if isinstance(each, Variable)))
        self._mentioned = {each.func for each in found if isinstance(each, Handle | Variable)}
        for made in filter(None, (each.made for each in schedule.funcs)):
            self._mentioned.update((made.source, *made.consumers))
        conditions = (each for chain in schedule.chains for each in chain.conditions)
        self.parameters = sorted({name for each in conditions for name in each.variables()})
        owners = {each.partition(".")[0] for each in self.parameters}
        self._mentioned |= owners
        self.finds_inputs = bool(owners - {each.name for each in schedule.funcs if each.output})

    def of(self, argument: Argument) -> str:
        """Return the identifier of a Func or variable, or the text of anything else."""
        if isinstance(argument, Handle):
            name = finders.stem(argument.func)
            return self._identifier(argument, f"{name}_partial" if argument.factor else name)
        if isinstance(argument, Level):
            loop = f"{self.of(argument.handle)}, {self.of(argument.variable)}, {argument.stage}"
            return f"{self._qualified('LoopLevel')}({loop})"
        if isinstance(argument, str):
            return self._qualified(argument)
        if not isinstance(argument, Variable):
            return str(argument).lower() if self._cpp else str(argument)
        if argument.kind == "pure":  # Halide identifies a variable by name, so Funcs that share one share it here.
            name = self._funcs[argument.func].arguments[int(argument.key)]
            return self._identifier(name, name)
        if argument.kind == "domain":
            return self._identifier(argument, f"{finders.stem(argument.func)}_r{argument.key}")
        return self._identifier(argument, str(argument.key))

    def _identifier(self, key: object, preferred: str) -> str:
        if key not in self._identifiers:
            name = re.sub(r"\W", "_", preferred, flags=re.ASCII)
            if not re.match("[A-Za-z]", name):
                name = f"v{name}"
            while name in self._used:
                name += "_"
            self._used.add(name)
            self._identifiers[key] = name
        return self._identifiers[key] + self._suffix

    def _expression(self, e: Expression) -> str:
        kind, parts = e.operation, list(map(self._expression, e.parts))
        if kind == "variable":
            return self._identifier(("parameter", e.name), e.name)
        if kind == "constant" and e.type == ("int", 32):
            return str(e.value)
        if sign := OPERATORS.get(kind):
            parts[0] = parts[0][1:-1] if e.parts[0].kind == kind == "and" else parts[0]
            return f"({parts[0]} {sign if self._cpp else _IN_PYTHON.get(sign, sign)} {parts[1]})"
        if kind == "bitwise_not" or (kind == "not" and self._cpp):
            return f"({'!' if kind == 'not' else '~'}{parts[0]})"
        if kind in ("constant", "cast"):
            code, bits = e.type
            if code == "float" and not parts:
                parts = [self._qualified("Expr" if self._cpp else "f64") + f"({float(e.value)!r})"]
            type_name = self._qualified({"int": "Int", "uint": "UInt", "float": "Float"}[code])
            kind, parts = "cast", [f"{type_name}({bits})", *(parts or [str(int(e.value))])]
        return f"{self._qualified('logical_not' if kind == 'not' else kind)}({', '.join(parts)})"

    def _declarations(self) -> Iterator[tuple[str, str, str]]:
        """Yield the type, name and value of each Func and variable that the calls mention."""
        families = finders.families(self._funcs.values())
        for func in reversed(self._funcs.values()):
            if func.name in self._mentioned and not func.made:
                stem = finders.stem(func.name)
                yield "Func", self.of(Handle(func.name)), f"funcs[{json.dumps(stem)}][{families[stem].index(func)}]"
        for name in self.parameters:
            owner, *field = name.split(".")
            value = f"find_parameter(pipeline, {json.dumps(name)})"
            if owner in self._funcs and self._funcs[owner].output:
                value = f"{self.of(Handle(owner))}.output_buffers()[0].dim({field[-1]}).{field[-2]}()"
            yield "Expr", self._identifier(("parameter", name), name), value
        for func in self._funcs.values():
            if made := func.made:
                users = ", ".join(self.of(Handle(each)) for each in made.consumers)
                users = users and (f"std::vector<Func>{{{users}}}" if self._cpp else f"[{users}]")
                method = "in_" if made.method == "in" and not self._cpp else made.method
                yield "Func", self.of(Handle(func.name)), f"{self.of(Handle(made.source))}.{method}({users})"
        for name, variable in {self.of(each): each for each in reversed(self._variables)}.items():
            kind = "RVar" if variable.kind in ("domain", "part") else "Var"
            owner = self.of(Handle(variable.func)) if variable.func else ""
            if variable.kind == "pure":
                value = f"{owner}.args()[{variable.key}]"
            elif variable.kind == "domain":
                value = f"{owner}.rvars({variable.stage - 1})[{variable.key}]"
            elif variable.key == "outermost":
                value = self._qualified("Var.outermost()")
            else:
                value = self._qualified(f'{kind}("ss_{name.removesuffix(self._suffix)}")')
            yield kind, name, value

    def lines(self, chains: Sequence[Chain]) -> Iterator[str]:
        """Yield the declarations, and then a statement for each chain."""
        for kind, name, value in self._declarations():
            yield f"{kind} {name} = {value};" if self._cpp else f"{name} = {value}"
        yield ""
        for chain in chains:
            calls, assignment = self.calls(chain), ""
            if "rfactor" in chain.methods:
                assignment = f"{'Func ' * self._cpp}{self.of(Handle(chain.handle.func, chain.stage))} = "
            if self._cpp:
                yield assignment + "\n        ".join(calls) + ";"
            elif len(calls) == 1:
                yield assignment + calls[0]
            else:
                yield from (f"{assignment}(", *(f"    {each}" for each in calls), ")")

    def calls(self, chain: Chain) -> list[str]:
        """Return the text of each of a chain's calls. The first has its receiver."""
        receiver = self.of(chain.handle)
        if chain.stage:
            receiver += f".update({chain.stage - 1})"
        tests = (each[1:-1] if each[0] == "(" else each for each in map(self._expression, chain.conditions))
        calls = [f".specialize({each})" for each in tests]
        calls += [f".{method}({', '.join(self._arguments(method, arguments))})" for method, arguments in chain.calls]
        return [receiver + calls[0], *calls[1:]]

    def _arguments(self, method: str, arguments: Sequence[Argument]) -> list[str]:
        """A level that needs no stage is written as people write it: a Func and a variable."""
        first = arguments[0] if arguments else None
        if isinstance(first, Level) and first.stage < 0 and method != "compute_with":
            arguments = first.handle, first.variable
        return list(map(self.of, arguments))

    def _qualified(self, name: str) -> str:
        """Spell a name from Halide's namespace, such as `TailStrategy.RoundUp`."""
        return name.replace(".", "::") if self._cpp else f"hl.{name}"


def python(schedule: Schedule, remark: str = "") -> str:
    """Return a Python module that defines `schedule(pipeline)`, with `remark` as a comment at its top."""
    names = _Names(schedule, cpp=False)
    body = _indented(_AS_PIPELINE, "funcs = find_funcs(pipeline)", *names.lines(schedule.chains), "return pipeline")
    head = f"{_comment('#', remark)}import re\n\nimport halide as hl\n"
    return f"{head}\n\ndef schedule(pipeline):\n{body}\n\n{finders.python_finder(schedule.funcs, names.finds_inputs)}"


def run(source: str, pipeline: Any) -> None:
    """Schedule a pipeline by the source that `python` returned."""
    names: dict[str, Any] = {}
    exec(source, names)
    names["schedule"](pipeline)


def cpp(schedule: Schedule, remark: str = "") -> str:
    """Return a C++ header that defines `schedule(pipeline)`, with `remark` as a comment at its top."""
    head = f'{_comment("//", remark)}#include "Halide.h"\n'
    return f"{head}\ninline void schedule(Halide::Pipeline pipeline) {{\n{cpp_statements(schedule)}}}\n"


def cpp_statements(schedule: Schedule) -> str:
    """Return the C++ statements that schedule the variable `pipeline`."""
    names = _Names(schedule, cpp=True, suffix="_")
    finding = finders.cpp_finder(schedule.funcs, names.finds_inputs).splitlines()
    calls = names.lines(schedule.chains)
    return _indented("using namespace Halide;", *finding, "", "auto funcs = find_funcs(pipeline);", *calls)


def outline(schedule: Schedule) -> tuple[str, ...]:
    """Return the scheduling calls without declarations, one line for each definition."""
    names = _Names(schedule, cpp=True)
    return tuple("".join(names.calls(each)) for each in schedule.chains)


def _indented(*lines: str) -> str:
    return "".join(f"    {line}".rstrip() + "\n" for line in lines)


def _comment(mark: str, text: str) -> str:
    return "".join(f"{mark} {line}\n" for line in text.splitlines())
