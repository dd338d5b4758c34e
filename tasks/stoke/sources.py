"""Loads a program, in C or assembly: its interface, each baseline's assembly, and its assumption."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from supersonic.protocol import BadInput, Program
from supersonic_tasks.stoke import callers, generated, reader, whole_file
from supersonic_tasks.stoke.compilers import TRAP_IF_UNDEFINED, Compilers
from supersonic_tasks.stoke.declarations import Excerpt
from supersonic_tasks.stoke.engine import OUTPUTS
from supersonic_tasks.stoke.frame import Frame, hardening_flags
from supersonic_tasks.stoke.graph import Graph, Interface, Port
from supersonic_tasks.stoke.lifter import lift, reachable_part
from supersonic_tasks.stoke.loops import body, listing, standalone
from supersonic_tasks.stoke.native import Variant
from supersonic_tasks.stoke.registers import ARGUMENTS, SUFFIX, name

SUFFIXES = (".c", ".s", ".S")
_BENCHMARKS = Path(__file__).with_name("benchmarks")
_SPLITS = {"hackers-delight": "test", "training": "training", "validation": "validation"}


class HasPointers(BadInput):
    """A function's signature has a pointer, so it can be tuned only as a routine."""


class Original(Protocol):
    """A function as the user wrote it in C or C++."""

    @property
    def place(self) -> str:
        """Its file, line and name, for a message."""

    def checked(self, compiler: str) -> str:
        """Return an assembly file in which it traps wherever its behaviour is undefined."""

    def array(self, compiler: str) -> str:
        """Return an assembly file with a loop that applies it to arrays."""


@dataclass(frozen=True)
class _Excerpted:
    """The `Original` of a C function of integers."""

    excerpt: Excerpt
    interface: Interface
    file: str
    folder: str
    compilers: Compilers

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.excerpt.line}: {self.excerpt.name}"

    def checked(self, compiler: str) -> str:
        alone = whole_file.emitting(self.excerpt.alone(), self.excerpt.name)
        return self.compilers.assembly(compiler, alone, self.file, self.folder, *TRAP_IF_UNDEFINED)

    def array(self, compiler: str) -> str:
        def call(inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
            return [f"{outputs[0]} = ({self.excerpt.name})({', '.join(inputs)});"]

        text = self.excerpt.alone() + callers.array(self.interface, call).encode()
        listed = self.compilers.assembly(compiler, text, self.file, self.folder, "-fno-semantic-interposition")
        return callers.array_in(listed, self.file)


@dataclass(frozen=True)
class Source:
    """A loaded program. Its baselines are named `gcc` and `clang` for C, and `input` for assembly."""

    symbol: str
    interface: Interface
    baselines: Mapping[str, Variant]
    graphs: Mapping[str, Graph]
    """The graph of each baseline that can be lifted. There is at least one."""
    assumption: Graph | None
    frame: Frame | None
    """None for a routine, which is exported as a patch and not as assembly."""
    original: Original | None = None
    """None if the program is assembly."""
    excerpt: Excerpt | None = None
    """The function's C, if it is exported as a header."""
    folder: str = ""
    target: tuple[str, ...] = ()
    """The flags with which a database chooses its processor."""


@functools.cache
def benchmarks() -> tuple[Program, ...]:
    written = [
        Program(function, project=project, split=split)
        for project, split in _SPLITS.items()
        for function in re.findall(r"^\w+ (\w+)\(.*\{", (_BENCHMARKS / f"{project}.c").read_text(), re.MULTILINE)
    ]
    splits = ((seed, "validation" if seed < generated.VALIDATION else "training") for seed in range(generated.COUNT))
    # A search takes from each project in turn, so these are many projects, and make up most of a large one.
    seeded = [
        Program(f"generated_{seed}", project=f"generated-{split}-{seed % 40}", split=split) for seed, split in splits
    ]
    return (*written, *seeded)


def load(program: Program, settings: Mapping[str, str], compilers: Compilers) -> Source:
    """Load a C file, an assembly file, or a benchmark by its name. Raise `BadInput` if it is not supported."""
    if not (program.path or program.content):
        project = next((each.project for each in benchmarks() if each.name == program.name), None)
        if not project:
            raise BadInput(f"{program.name}: no such benchmark")
        if project in _SPLITS:
            text = (_BENCHMARKS / f"{project}.c").read_bytes()
        else:
            text = generated.source(int(program.name.rpartition("_")[2])).encode()
        return _from_c(text, program.name, "", {**settings, "function": program.name}, compilers)
    try:
        text = program.content or Path(program.path).read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {program.name}: {error.strerror}") from error
    if b"\0" in text:
        raise BadInput(f"{program.name} is not UTF-8 text: give C or AT&T assembly")
    folder = str(Path(program.path).absolute().parent) if program.path else ""
    suffix = Path(program.path or program.name).suffix
    if suffix not in (*SUFFIXES, ".h", ".asm"):
        raise BadInput(f"{program.name} is neither C, C++, a compilation database nor AT&T assembly (.s)")
    if suffix in (".c", ".h"):
        return _from_c(text.removeprefix(b"\xef\xbb\xbf"), program.name, folder, settings, compilers, suffix == ".h")
    return _from_assembly(text.decode(errors="replace"), program.name, settings, compilers)


def _from_c(
    text: bytes, file: str, folder: str, settings: Mapping[str, str], compilers: Compilers, is_header: bool = False
) -> Source:
    if settings["def-in"] or settings["live-out"]:
        raise BadInput(f"--def-in and --live-out are for assembly: {file} is C, and its function's type says both")
    tree, march = compilers.syntax_tree(text, file, folder), settings["march"]
    excerpt = Excerpt.of(text, tree, file, settings["function"])
    whole, symbol = whole_file.text(excerpt, tree, is_header), excerpt.name
    module = compilers.assembly("clang", whole, file, folder, "-emit-llvm", "-Xclang", "-disable-llvm-passes")
    interface, frame = _signature(excerpt, module, file), Frame(symbol, excerpt, folder)
    functions, graphs, errors = {}, {}, []
    for compiler in compilers.commands:
        listed = compilers.assembly(compiler, whole, file, folder)
        whole_file.require_fixed_dependencies(excerpt, listed, file)
        functions[compiler] = reader.read_compiled(listed, file, symbol)
        try:
            graphs[compiler] = lift(functions[compiler], interface, march, file)
        except BadInput as error:
            _require_readable_frame(frame, compiler, interface, march, f"{file}, line {excerpt.line}", compilers)
            errors.append(error)
    if not graphs:  # Compile again with line numbers, so that the error names a line of the C.
        listed = compilers.assembly("clang", whole, file, folder, "-g1")
        lift(reader.read_compiled(listed, file, symbol, source_lines=True), interface, march, file)
        raise errors[0]
    baselines = {}
    for compiler, function in functions.items():
        if compiler in graphs:
            function = reachable_part(function, interface, march, file)
            baselines[compiler] = Variant(standalone(function), function)
        else:  # Code that cannot be lifted is still timed. It needs its tables and callees, but not the whole file.
            listed = compilers.assembly(compiler, whole_file.emitting(excerpt.alone(), symbol), file, folder)
            baselines[compiler] = Variant(listed, reader.read_compiled(listed, file, symbol))
    parameters = ", ".join(f"{kind} {each or f'unnamed{n}'}" for n, (each, kind) in enumerate(excerpt.parameters))
    assumption = _assumption(whole, parameters, "", interface, folder, settings, compilers)
    original = _Excerpted(excerpt, interface, file, folder, compilers)
    return Source(symbol, interface, baselines, graphs, assumption, frame, original, excerpt, folder)


def _require_readable_frame(
    frame: Frame, compiler: str, interface: Interface, march: str, where: str, compilers: Compilers
) -> None:
    """Refuse a function to which a compiler adds code that cannot be read, whatever its body is."""
    # A frame pointer protects nothing, and gcc sets up none in a function like this.
    listed = frame.empty(compiler, (), compilers, "-momit-leaf-frame-pointer")
    try:
        lift(reader.read_compiled(listed, where, frame.symbol), interface, march, where)
    except BadInput as error:
        added = str(error).partition("cannot optimise code with ")[2]
        raise BadInput(
            f"{where}: for --cflags or for an attribute, {compiler} adds code to {frame.symbol} that cannot be "
            f"carried over to a rewrite: {added}"
        ) from None


def _signature(excerpt: Excerpt, module: str, file: str) -> Interface:
    """Read the function's interface from its definition in clang's LLVM IR, `module`."""

    def port(register: str, declared: str, what: str) -> Port:
        bits = re.search(r"(?<![\w{<\[] )\bi(1|8|16|32|64)\b", re.sub(r"range\(.*?\)|[a-z]{3,}", ",", declared))
        if re.search(r"\b(float|double|half|x86_fp80|fp128)\b", declared):
            refuse(f"floating point ({what})")
        if re.search(r"\bptr\b", declared):
            raise HasPointers(f"{file}, line {excerpt.line}: {what} is a pointer, or is passed in memory")
        if not bits or re.search("[{<]", declared):
            refuse(f"{what} that is no integer of up to 64 bits")
        extension = "signed" if "signext" in declared else "unsigned" if "zeroext" in declared else ""
        return Port(register, int(bits[1]) if bits else 0, extension)

    def refuse(cause: str) -> None:
        raise BadInput(f"{file}, line {excerpt.line}: cannot optimise code with {cause}")

    found = re.search(rf"^define (.*?)@{re.escape(excerpt.name)}\((.*)\)", module, re.MULTILINE)
    if not found:
        raise BadInput(f"{file}, line {excerpt.line}: '{excerpt.name}' compiles to no function of that name")
    if convention := re.search(r"\b\w+cc\b", found[1]):
        refuse(f"another calling convention than System V's ({convention[0]})")
    declared = re.findall(r"(?:^|, )(.*?) %[\w.]+", found[2])
    inputs = tuple(port(register, each, "a parameter") for register, each in zip(ARGUMENTS, declared, strict=False))
    result = port("rax", found[1], "a result")
    has_aggregate = any(re.match("(const )?(struct|union)", kind) for _, kind in excerpt.parameters)
    if len(declared) != len(excerpt.parameters) or has_aggregate:
        refuse("a parameter that is no integer of up to 64 bits")
    if not 0 < len(declared) <= len(ARGUMENTS):
        refuse("a memory access (parameters after the sixth)" if declared else "no parameters")
    return Interface(inputs, (Port("rax", max(result.width, 8)),))


def _from_assembly(text: str, file: str, settings: Mapping[str, str], compilers: Compilers) -> Source:
    function = reader.read(text, file, settings["function"])
    outputs = reader.ports("live-out", settings["live-out"] or "%rax")
    inputs = reader.ports("def-in", settings["def-in"] or " ".join(ARGUMENTS))
    if not (0 < len(inputs) <= len(ARGUMENTS) and 0 < len(outputs) <= OUTPUTS):
        limits = f"--def-in takes 1 to {len(ARGUMENTS)} and --live-out 1 to {OUTPUTS}"
        raise BadInput(f"{limits} of the registers that a function need not preserve")
    interface = Interface(inputs, outputs)
    graph = lift(function, interface, settings["march"], file)
    if not settings["def-in"]:  # The inputs are the argument registers, up to the last one that is read.
        used = set(graph.outputs).union(*(node.uses for node in graph.nodes))
        last_input = max((each for each in used if each < len(inputs)), default=0)
        interface = Interface(inputs[: last_input + 1], outputs)
        graph = lift(function, interface, settings["march"], file)
    frame = Frame(function.name, flags=hardening_flags(text, function))
    # Only what was read is ever assembled: no other function of the file, and no directive.
    function = reachable_part(function, interface, settings["march"], file)
    listed = listing(function.name, body(function))
    # --assume is compiled as C, in which each defined part of an input register is a variable: %edi becomes edi.
    parameters = ", ".join(f"uint64_t in{number}" for number in range(len(interface.inputs)))
    names, aliases = [], ""
    for number, port in enumerate(interface.inputs):
        for width in SUFFIX:
            if width <= port.width:
                alias = name(port.register, width)
                names.append(alias)
                aliases += f"uint{width}_t {alias} = in{number}; "
    bare = re.sub(rf"%({'|'.join(names)})\b", r"\1", settings["assume"])
    whole = Interface(tuple(Port(each, 64) for each in ARGUMENTS[: len(interface.inputs)]), ())
    assumption = _assumption(
        b"#include <stdint.h>", parameters, aliases, whole, "", {**settings, "assume": bare}, compilers
    )
    return Source(function.name, interface, {"input": Variant(listed, function)}, {"input": graph}, assumption, frame)


def _assumption(
    context: bytes,
    parameters: str,
    aliases: str,
    interface: Interface,
    folder: str,
    settings: Mapping[str, str],
    compilers: Compilers,
) -> Graph | None:
    """Compile --assume as a C function after the text `context`, and return its graph. Return None without one."""
    if not settings["assume"]:
        return None
    text = (
        f"\nint supersonic_assumption({parameters}) {{ {aliases}return (\n#line 1\n{settings['assume']}\n) != 0; }}\n"
    )
    flags = ("-fno-slp-vectorize", "-momit-leaf-frame-pointer", "-g1")
    listed = compilers.assembly("clang", context + text.encode(), "--assume", folder, *flags)
    function = reader.read_compiled(listed, "--assume", "supersonic_assumption", source_lines=True)
    return lift(function, Interface(interface.inputs, (Port("rax", 32),)), settings["march"], "--assume")
