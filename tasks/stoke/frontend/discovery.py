"""Lists the functions that a unit defines, its headers' too, and says of each whether it can be tuned."""

import functools
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.stoke.compile import source_text
from supersonic_tasks.stoke.compile.compilation import LIMITS
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.compile.dialects import DEFINING_FLAGS
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.compile.units import Unit
from supersonic_tasks.stoke.frontend.accesses import Accesses, Field, accesses
from supersonic_tasks.stoke.frontend.callers import RESULTS
from supersonic_tasks.stoke.frontend.computation import Operand
from supersonic_tasks.stoke.frontend.debug_info import DebugInfo, Parameter, Record
from supersonic_tasks.stoke.frontend.routine import Routine, demangled_parts
from supersonic_tasks.stoke.frontend.sources import DEFINITION, PARAMETER, integer_port, interface_of
from supersonic_tasks.stoke.x86.graph import Port
from supersonic_tasks.stoke.x86.registers import ARGUMENTS

_CONSTANT = re.compile(r"^(@[\w.$]+) = (?!weak |linkonce |external )[\w ]*\bconstant\b(.*)", re.MULTILINE)
_LOCAL = re.compile(r"\b(internal|available_externally) ")
_EMITTING_ALL = (
    "-emit-llvm",
    "-g",
    "-gcolumn-info",
    "-fstandalone-debug",
    "-femit-all-decls",
    "-Xclang",
    "-disable-llvm-passes",
)
_OPTIMISING = ("-strip-debug", "-passes=default<O3>", "-vectorize-loops=false", "-vectorize-slp=false")


@dataclass(frozen=True)
class Found:
    """One function, with its routine or with the reason why it has none."""

    name: str
    file: Path
    line: int
    body: tuple[int, int] | None
    """The offsets just inside its braces, unless a macro defines it."""
    routine: Routine | None
    reason: str = ""
    meaning: str = ""
    """Its interface, optimised IR and tables, by which to tell whether it means the same in two units."""


@dataclass(frozen=True)
class _Module:
    unit: Unit
    includes: Includes
    info: DebugInfo
    constants: Mapping[str, str]


def discover(unit: Unit, compilers: Compilers, includes: Includes) -> list[Found]:
    """Return the functions that are defined in the project's files. Raise `BadInput` if the unit does not compile."""
    # With these flags, no access or call is dropped because only undefined behaviour leads to it.
    text = unit.compilation(compilers, "clang").assembly(*_EMITTING_ALL, *DEFINING_FLAGS["clang"])
    info, described = DebugInfo(text), dict[str, Record]()
    for _, symbol, _, rest, _ in DEFINITION.findall(text):
        record = info.record("".join(re.findall(r"!dbg (!\d+)", rest)))
        if (
            "scopeLine" in record
            and "Artificial" not in record.get("flags", "")
            and Path(info.file_of(record)).is_relative_to(includes.root)
        ):
            described[symbol] = record
    refusals = {symbol: _refusal(info, record) for symbol, record in described.items()}
    hopeful = [symbol for symbol, reason in refusals.items() if not reason]
    optimised = _optimised(text, hopeful, compilers) if hopeful else ""
    definitions = {each[1]: each for each in DEFINITION.findall(optimised)}
    module = _Module(unit, includes, info, dict(_CONSTANT.findall(optimised)))
    signatures, found = _demangled(list(described), compilers), []
    code_of = functools.cache(lambda file: source_text.blanked(file.read_bytes()) if file.is_file() else b"")
    for symbol, record in described.items():
        name = signatures[symbol].replace("(anonymous namespace)::", "").partition("(")[0]
        file, last = Path(info.file_of(record)), info.last_places.get(record["identifier"])
        braces = last and source_text.body_around(code_of(file), int(record["scopeLine"]), *last)
        where = name, file, int(record["line"]), braces
        try:
            if refusals[symbol] or symbol not in definitions:
                raise BadInput(refusals[symbol] or "it is not compiled")
            routine = _routine(module, record, definitions[symbol], signatures[symbol], braces)
            body = definitions[symbol][4]
            tables = "".join(module.constants.get(each, "") for each in re.findall(r"@[\w.$]+", body))
            meaning = re.sub(r", (!\w+ !\d+|align \d+|comdat)| #\d+", "", f"{routine.interface}{body}{tables}")
            found.append(Found(*where, routine, meaning=meaning))
        except BadInput as reason:
            found.append(Found(*where, None, str(reason)))
    return found


def _refusal(info: DebugInfo, function: Record) -> str:
    """Return why a function's declaration rules it out, or "" if it does not."""
    kinds = [each.kind for each in info.parameters(function)]
    if info.in_template(function):
        return "it is a template"
    if info.result_kind(function) not in ("integer", "void"):
        return "its result is no integer"
    if "other" in kinds:
        return "a parameter is neither an integer nor a pointer"
    return "" if kinds else "it has no parameters"


def _optimised(module: str, symbols: Sequence[str], compilers: Compilers) -> str:
    """Optimise these functions as if they and all variables could be used from anywhere, and drop the others."""
    wanted = set(symbols)

    def relinked(found: re.Match[str]) -> str:
        linkage = _LOCAL.sub("", found[1]).replace("linkonce", "weak") if found[2] in wanted else found[1]
        if found[2] not in wanted and re.match(r"dso_local ", linkage):
            linkage = "internal " + linkage.removeprefix("dso_local ")
        return f"define {linkage}@{found[2]}("

    module = re.sub(r"^define ([^@\n]*)@([\w.$]+)\(", relinked, module, flags=re.MULTILINE)
    module = re.sub(r"^(@[\w.$]+ = )internal ([\w ()]*\bglobal\b)", r"\1\2", module, flags=re.MULTILINE)
    # A function that two units compile for different processors is to give the same IR.
    module = re.sub(r'"target-cpu"=".*?" "target-features"=".*?"', f'"target-cpu"="{compilers.march}"', module)
    module = re.sub(r' "tune-cpu"=".*?"', ' "tune-cpu"="generic"', module)
    # Even where it may be null, an object that `this` points to is whole, so any of its fields can be read early.
    module = module.replace("dereferenceable_or_null(", "dereferenceable(")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "module.ll").write_text(module)
        command = [compilers.toolchain.opt, "-S", *_OPTIMISING, "module.ll", "-o", "optimised.ll"]
        if (done := execution.run(command, LIMITS, scratch)).outcome() != "ok":
            raise BadInput(f"opt cannot optimise it: {done.message[:300]}")
        return Path(scratch, "optimised.ll").read_text(errors="replace")


def _demangled(symbols: Sequence[str], compilers: Compilers) -> Mapping[str, str]:
    signatures = {each: each for each in symbols}
    if mangled := [each for each in symbols if each.startswith("_Z")]:
        tool = toolchain.beside(compilers.toolchain.opt, "llvm-cxxfilt", compilers.toolchain.version)
        with tempfile.NamedTemporaryFile("w") as listed:
            print(*mangled, sep="\n", file=listed, flush=True)
            printed = execution.run([tool, f"@{listed.name}"], Limits()).stdout.decode(errors="replace")
        signatures.update(zip(mangled, printed.splitlines(), strict=False))
    return signatures


def _port(declared: str) -> Port:
    if not (port := integer_port(declared)):
        raise BadInput("it uses an integer of over 64 bits")
    return port


def _routine(
    module: _Module, record: Record, definition: Sequence[str], signature: str, braces: tuple[int, int] | None
) -> Routine:
    unit, info, constants = module.unit, module.info, module.constants
    result, symbol, listed, _, body = definition
    parameters, declared = info.parameters(record), PARAMETER.findall(listed)
    if len(declared) != len(parameters) or "..." in listed:
        raise BadInput("a parameter is neither an integer nor a pointer")
    pointers = tuple(each.kind != "integer" for each in parameters)
    touched = accesses(
        body, [name if pointer else "" for (_, name), pointer in zip(declared, pointers, strict=True)], constants
    )
    inputs = [
        (Operand(p.name), _port(text)) for p, (text, _) in zip(parameters, declared, strict=True) if p.kind == "integer"
    ]
    inputs += [_field(info, parameters, touched, each) for each in touched.reads]
    outputs = [] if info.result_kind(record) == "void" else [(Operand(""), _port(result))]
    outputs += [_field(info, parameters, touched, each) for each in touched.writes]
    steps = len(re.findall(r"getelementptr (inbounds nuw )?i8", body))
    if not (inputs and outputs) or body.count(" = ") - len(touched.reads) - steps < 2:
        raise BadInput("it computes next to nothing")
    if len(inputs) > len(ARGUMENTS) or len(outputs) > len(RESULTS):
        raise BadInput(f"it has over {len(ARGUMENTS)} inputs or over {len(RESULTS)} outputs")
    is_method = unit.is_cxx and parameters[0].name == "this"
    name, types = demangled_parts(signature, is_method) if signature != symbol else (symbol, ())
    if not name or (types and len(types) != len(parameters)) or re.search(r"~|\b(\w+)::\1$", name):
        raise BadInput("it cannot be called by name")
    interface = interface_of([port for _, port in inputs], [port for _, port in outputs])
    if not braces:
        raise BadInput("a macro defines it")
    place = Path(info.file_of(record)), int(record["scopeLine"]), braces
    given, produced = (tuple(operand for operand, _ in side) for side in (inputs, outputs))
    return Routine(*place, interface, given, produced, module.includes, unit, name, types, is_method, pointers)


def _field(info: DebugInfo, parameters: Sequence[Parameter], touched: Accesses, field: Field) -> tuple[Operand, Port]:
    if not (expression := info.member(parameters[field.parameter], field.offset, field.width)):
        raise BadInput("it accesses a bit-field, or memory of another type than its pointer's")
    return Operand(expression, field), Port(
        "", 1 if field in touched.truths else field.width, "unsigned" if field.width < 32 else ""
    )
