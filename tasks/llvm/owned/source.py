"""The whole program as one lightly simplified module, and the user's own code for it under the same names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from supersonic_tasks.common.binary import objects, relocatable
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.builds.commands import Unserved, Unsupported
from supersonic_tasks.llvm.clang.module import Module
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.owned import carrier, passes
from supersonic_tasks.llvm.owned.carrier import Cargo
from supersonic_tasks.llvm.owned.inlining import called_without_branching, write_marks
from supersonic_tasks.llvm.owned.linker import Linker, Symbols

_NUMBERED = re.compile(r"(\.llvm)?\.\d+$")


class Source(NamedTuple):
    file: Path
    module: Module
    baseline: Code
    """The code that LTO made in the user's own link."""


def simplified(linker: Linker, carried: Sequence[Cargo], tools: Tools, folder: Path) -> Source:
    """Merge the units, and simplify them lightly."""
    modules = _modules(linker, carried)
    symbols = linker.symbols(modules)
    for number in _redirected(symbols, linker.link.redirected):
        modules[number] = linker.inputs[number].content
    if linker.is_thin and any(ours is own.content for ours, own in zip(modules, linker.inputs, strict=True)):
        raise Unserved("some of its ThinLTO units must stay as they were compiled: build with -flto=full")
    merged, output = linker.merged(modules, "globaldce"), folder / "simplified.bc"
    (whole,) = linker.symbols([merged.read_bytes()])
    if linker.is_thin:
        linker.baseline = _localised(linker.baseline, whole)
    baseline = tools.code(_renamed(linker, whole, symbols))
    apart = write_marks(dict.fromkeys(called_without_branching(baseline), "noinline"), folder)
    options = *linker.llvm_options, *passes.ONLY_TRIVIAL, apart, _write_interface(linker.baseline, folder / "interface")
    tools.run.printed([tools.opt, *options, f"-passes={passes.SIMPLIFY}", str(merged), "-o", str(output)], "/")
    merged.unlink()
    return Source(output, Module(tools.text(output.read_bytes())), baseline)


def cargoes(linker: Linker) -> list[Cargo]:
    """Return what each of a link's inputs carries. Raise `Unsupported` if they cannot be compiled together."""
    if not linker.inputs:
        raise Unserved("it has no bitcode: add -flto to every command")
    found = []
    for each in linker.inputs:
        if not (cargo := carrier.cargo_in(each.content)):
            raise Unserved(
                f"{each.name} is bitcode that was not compiled through supersonic-cc: rebuild it from clean, and if "
                "ccache calls supersonic-cc, set CCACHE_NAMESPACE"
            )
        found.append(cargo)
    if not any(each.level in carrier.FOR_SIZE for each in found):
        raise Unserved("none of its code is compiled for size: add -Oz")
    if not any(each.bitcode for each in found):
        raise Unsupported("all its code is instrumented, or is compiled with options for LLVM's own passes")
    return found


def _modules(linker: Linker, carried: Sequence[Cargo]) -> list[bytes]:
    """Return the bitcode to begin from, for each input.

    The linker keeps one unit's copy of an inline function for all. If the units' flags differ, that could be a copy for
    a newer processor, say, in place of one that the compiler had inlined. Then C++ is taken as the compiler made it.
    """
    mixed = len({each.dialect for each in carried} - {""}) > 1
    return [
        own.content if not cargo.bitcode or (mixed and cargo.dialect) else cargo.bitcode
        for own, cargo in zip(linker.inputs, carried, strict=True)
    ]


def _redirected(units: Sequence[Symbols], by_options: Collection[str]) -> list[int]:
    """Return the units with a function that the linker replaces, whose calls there the compiler may have inlined."""
    counts = Counter(name for symbols in units for name, kind in symbols if kind == "T")
    return [
        number
        for number, symbols in enumerate(units)
        if any(kind == "T" and (name in by_options or counts[name] > 1) for name, kind in symbols)
    ]


def _localised(baseline: Object, whole: Symbols) -> Object:
    """Make local what ThinLTO's modules only share with each other, and so the `whole` program does not offer."""
    file, offered = relocatable.read(baseline.content), {name for name, kind in whole if kind.isupper()}
    for each in (each for section in file.sections for each in section.symbols if each.name not in offered):
        each.info = each.kind
    return objects.read(relocatable.write(file))


def _write_interface(baseline: Object, file: Path) -> str:
    """List the symbols that the user's own LTO left visible. The names are read as patterns."""
    names = (each.name for each in baseline.symbols if each.name and not each.local)
    file.write_text("".join(re.sub(r"[]\\[*?{}]", r"\\\g<0>", each) + "\n" for each in names))
    return f"-internalize-public-api-file={file}"


def _renamed(linker: Linker, whole: Symbols, units: Sequence[Symbols]) -> Object:
    """Return the baseline, with the names that its functions have in our `whole` module, which was merged of `units`.

    LTO numbers static functions that share a name, and the numbers depend on which of them the compiler left.
    """
    if not any(_NUMBERED.search(name) for name, kind in whole if kind == "t") and not linker.is_thin:
        return linker.baseline
    file, inputs = relocatable.read(linker.baseline.content), [each.content for each in linker.inputs]
    functions = [
        each for section in file.sections for each in section.symbols if each.kind == relocatable.FUNCTION_SYMBOL
    ]
    ours, theirs = _functions(whole), [each.name for each in functions]
    places = list(_places(theirs, linker.symbols(inputs))) if linker.is_thin else []
    if not linker.is_thin:  # Before inlining, their order tells more.
        merged = _functions(linker.symbols([linker.merged(inputs, "globaldce").read_bytes()])[0])
        places = list(map(dict(zip(merged, _places(merged, linker.symbols(inputs)), strict=True)).get, theirs))
    names = dict(zip(_places(ours, units), ours, strict=True))
    for each, place in zip(functions, places, strict=True):
        if each.local and place and each.section:
            old, each.name = each.name, names.get(place, f"{each.name}.gone")
            each.section.name = re.sub(rf"(?<=\.){re.escape(old)}$", each.name.replace("\\", r"\\"), each.section.name)
    return objects.read(relocatable.write(file))


def _functions(symbols: Symbols) -> list[str]:
    return [name for name, kind in symbols if kind in "TtW"]


def _places(names: Iterable[str], units: Sequence[Symbols]) -> Iterator[tuple[str, int] | None]:
    """Yield each function's name in the source, with its unit. LTO keeps the units in their order."""
    owners = defaultdict[str, list[int]](list)
    for number, symbols in enumerate(units):
        for name in (name for name, kind in symbols if kind in "Tt"):
            owners[name].append(number)
    unit, last = 0, Counter[str]()
    for name in names:
        plain = name if name in owners else _NUMBERED.sub("", name)
        if len(found := owners.get(plain, [])) == 1:
            unit = found[0]
        own = next((each for each in found if each >= max(unit, last[plain])), max(found, default=0))
        last[plain] = own + 1
        yield (plain, own) if found else None
