"""Loads a program, in C or assembly: its interface, each baseline's assembly, and its assumption."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from supersonic.protocol import BadInput, Program
from supersonic_tasks.stoke.benchmarks import catalogue
from supersonic_tasks.stoke.compile.compilation import Compilation
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.engine.binding import OUTPUTS
from supersonic_tasks.stoke.frontend import whole_file
from supersonic_tasks.stoke.frontend.callers import RESULTS, Original
from supersonic_tasks.stoke.frontend.excerpt import Excerpt
from supersonic_tasks.stoke.frontend.frame import Frame, hardening_flags
from supersonic_tasks.stoke.frontend.routine import Routine
from supersonic_tasks.stoke.measure.loops import body, listing, standalone
from supersonic_tasks.stoke.measure.native import Variant
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.graph import Graph, Interface, Port
from supersonic_tasks.stoke.x86.lifter import lift, reachable_part
from supersonic_tasks.stoke.x86.registers import ARGUMENTS, SUFFIX, name

SUFFIXES = (".c", ".s", ".S")
DEFINITION = re.compile(r"^define ([^@\n]*)@([\w.$]+)\((.*)\)(.*)\{\n((?:.*\n)*?)\}$", re.MULTILINE)
"""A function in LLVM IR: its result, its symbol, its parameters, its attributes and its body."""
PARAMETER = re.compile(r"(?:^|, )(.*?) (%[\w.]+)")


class HasPointers(BadInput):
    """A function's signature has a pointer, so it can be tuned only as a routine."""


@dataclass(frozen=True)
class Source:
    """A loaded program. Its baselines are named `gcc` and `clang` for C, and `input` for assembly."""

    symbol: str
    interface: Interface
    baselines: Mapping[str, Variant]
    graphs: Mapping[str, Graph]
    """The graph of each baseline that can be lifted. There is at least one."""
    place: str = ""
    """Its file, line and name, for a message."""
    originals: Mapping[str, Original] = field(default_factory=dict)
    """Its call under each compiler, unless it is assembly."""
    assumption: Graph | None = None
    frame: Frame | None = None
    """Its frame, if it is exported as assembly."""
    excerpt: Excerpt | None = None
    """Its C, if it is exported as a header."""
    folder: str = ""
    routine: Routine | None = None
    """Its routine, if it is exported as a patch."""

    @property
    def target(self) -> tuple[str, ...]:
        """The flags with which a database chooses its processor."""
        return self.routine.unit.target if self.routine else ()

    def code_of(self, original: Original) -> reader.Function:
        """Return the code that one of its `originals` gives, with the symbol and the interface of the baselines."""
        if not self.excerpt:
            return original.scalar()
        whole = replace(original.compilation, source=whole_file.emitting(self.excerpt.source, self.symbol))
        return reader.read_compiled(whole.assembly(), whole.file, self.symbol)


def lifted(
    functions: Mapping[str, reader.Function], interface: Interface, march: str, file: str
) -> tuple[dict[str, Graph], dict[str, BadInput]]:
    """Return the graph of each compiler's code that can be read, and the reason for each other's."""
    graphs, errors = {}, {}
    for compiler, function in functions.items():
        try:
            graphs[compiler] = lift(function, interface, march, file)
        except BadInput as error:
            errors[compiler] = error
    return graphs, errors


def integer_port(declared: str) -> Port | None:
    """Return the port of a parameter or result as LLVM IR declares it, if it is an integer of up to 64 bits."""
    bits = re.search(r"(?<![\w{<\[] )\bi(1|8|16|32|64)\b", re.sub(r"range\(.*?\)|[a-z]{3,}", ",", declared))
    extension = "signed" if "signext" in declared else "unsigned" if "zeroext" in declared else ""
    return Port("", int(bits[1]), extension) if bits and not re.search("[{<]", declared) else None


def interface_of(inputs: Sequence[Port], outputs: Sequence[Port]) -> Interface:
    """Give each port the register in which a caller has it."""
    return Interface(
        tuple(replace(port, register=register) for register, port in zip(ARGUMENTS, inputs, strict=False)),
        tuple(Port(register, max(port.width, 8)) for register, port in zip(RESULTS, outputs, strict=False)),
    )


def load(program: Program, settings: Mapping[str, str], compilers: Compilers) -> Source:
    """Load a C file, an assembly file, or a benchmark by its name. Raise `BadInput` if it is not supported."""
    if not (program.path or program.content):
        named = {**settings, "function": program.name}
        return _from_c(catalogue.text_of(program.name), program.name, "", named, compilers)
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
    tree, march = compilers.of("clang", text, file, folder).syntax_tree(), settings["march"]
    excerpt = Excerpt.of(text, tree, file, settings["function"])
    symbol, where = excerpt.name, f"{file}, line {excerpt.line}"
    # Any file that includes a header can set its static variables.
    text = whole_file.emitting(text, symbol, tree.static_variables if is_header else ())
    whole = {each: compilers.of(each, text, file, folder) for each in compilers.commands}
    interface = _signature(excerpt, whole["clang"].assembly("-emit-llvm", "-Xclang", "-disable-llvm-passes"), where)
    frame, functions = Frame(compilers, symbol, excerpt, folder), {}
    for compiler, compilation in whole.items():
        whole_file.require_fixed_dependencies(excerpt, listed := compilation.assembly(), file)
        functions[compiler] = reader.read_compiled(listed, file, symbol)
    graphs, errors = lifted(functions, interface, march, file)
    for compiler in errors:
        frame.require_readable(compiler, interface, where)
    if not graphs:  # Compile again with line numbers, so that the error names a line of the C.
        lift(
            reader.read_compiled(whole["clang"].assembly("-g1"), file, symbol, source_lines=True),
            interface,
            march,
            file,
        )
        raise errors["gcc"]
    baselines = {}
    for compiler, function in functions.items():
        if compiler in graphs:
            function = reachable_part(function, interface, march, file)
            baselines[compiler] = Variant(standalone(function), function)
        else:  # Code that cannot be lifted is still timed. It needs its tables and callees, but not the whole file.
            listed = compilers.of(compiler, whole_file.emitting(excerpt.alone(), symbol), file, folder).assembly()
            baselines[compiler] = Variant(listed, reader.read_compiled(listed, file, symbol))
    parameters = ", ".join(f"{kind} {each or f'unnamed{n}'}" for n, (each, kind) in enumerate(excerpt.parameters))
    assumption = _assumption(whole["clang"], parameters, "", interface, settings["assume"], march)

    def call(inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
        return [f"{outputs[0]} = ({symbol})({', '.join(inputs)});"]

    alone = {
        key: replace(each, source=excerpt.alone()).with_flags("-fno-semantic-interposition")
        for key, each in whole.items()
    }
    originals = {key: Original(each, interface, call, is_alone=True) for key, each in alone.items()}
    return Source(
        symbol, interface, baselines, graphs, f"{where}: {symbol}", originals, assumption, frame, excerpt, folder
    )


def _signature(excerpt: Excerpt, module: str, where: str) -> Interface:
    """Read the function's interface from its definition in clang's LLVM IR, `module`."""

    def port(declared: str, what: str) -> Port:
        if re.search(r"\b(float|double|half|x86_fp80|fp128)\b", declared):
            refuse(f"floating point ({what})")
        if re.search(r"\bptr\b", declared):
            raise HasPointers(f"{where}: {what} is a pointer, or is passed in memory")
        return integer_port(declared) or refuse(f"{what} that is no integer of up to 64 bits")

    def refuse(cause: str) -> NoReturn:
        raise BadInput(f"{where}: cannot optimise code with {cause}")

    found = next((each for each in DEFINITION.finditer(module) if each[2] == excerpt.name), None)
    if not found:
        raise BadInput(f"{where}: '{excerpt.name}' compiles to no function of that name")
    if convention := re.search(r"\b\w+cc\b", found[1]):
        refuse(f"another calling convention than System V's ({convention[0]})")
    declared = PARAMETER.findall(found[3])
    inputs, result = [port(each, "a parameter") for each, _ in declared[: len(ARGUMENTS)]], port(found[1], "a result")
    has_aggregate = any(re.match("(const )?(struct|union)", kind) for _, kind in excerpt.parameters)
    if len(declared) != len(excerpt.parameters) or has_aggregate:
        refuse("a parameter that is no integer of up to 64 bits")
    if not 0 < len(declared) <= len(ARGUMENTS):
        refuse("a memory access (parameters after the sixth)" if declared else "no parameters")
    return interface_of(inputs, [result])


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
    frame = Frame(compilers, function.name, flags=hardening_flags(text, function))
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
    context = compilers.of("clang", b"#include <stdint.h>", file)
    assumption = _assumption(context, parameters, aliases, whole, bare, settings["march"])
    baselines = {"input": Variant(listed, function)}
    return Source(function.name, interface, baselines, {"input": graph}, assumption=assumption, frame=frame)


def _assumption(
    context: Compilation, parameters: str, aliases: str, interface: Interface, condition: str, march: str
) -> Graph | None:
    """Compile --assume as a C function after the text of `context`, and return its graph. Return None without one."""
    if not condition:
        return None
    text = f"\nint supersonic_assumption({parameters}) {{ {aliases}return (\n#line 1\n{condition}\n) != 0; }}\n"
    compilation = replace(context, source=context.source + text.encode(), file="--assume")
    listed = compilation.assembly("-fno-slp-vectorize", "-momit-leaf-frame-pointer", "-g1")
    function = reader.read_compiled(listed, "--assume", "supersonic_assumption", source_lines=True)
    return lift(function, Interface(interface.inputs, (Port("rax", 32),)), march, "--assume")
