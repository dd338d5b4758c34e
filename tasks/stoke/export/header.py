"""Writes the `header` artifact: the function with a rewrite as its body, and its own C to fall back on."""

import re
from dataclasses import replace
from pathlib import Path

from supersonic_tasks.stoke.compile import units
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.frontend.computation import Form, Operand
from supersonic_tasks.stoke.frontend.definition import Definition, Insertion
from supersonic_tasks.stoke.frontend.excerpt import Excerpt
from supersonic_tasks.stoke.frontend.sources import Source


def write(source: Source, form: Form | None, assumption: str) -> bytes:
    """Return the header, which holds only the C if `form` is None. Raise `ValueError` if the C cannot be edited."""
    guard = f"SUPERSONIC_{identifier(source)}_H"
    head, tail = f"{_caveat(assumption) if form else ''}#ifndef {guard}\n#define {guard}\n\n".encode(), b"\n#endif\n"
    inputs, (result, *others) = source.interface.inputs, source.interface.outputs
    if excerpt := source.excerpt:
        return head + excerpt.inline(_insertions(source, excerpt, form) if form else ()).strip() + b"\n" + tail
    assert form
    names = [f"in_{str(port)[1:]}" for port in inputs]
    parameters = [f"uint{port.width}_t {name}" for port, name in zip(inputs, names, strict=True)]
    parameters += [f"uint{port.width}_t *out_{port.register}" for port in others]
    computed = form(names, "supersonic_")
    ending = computed.ending([Operand(""), *(Operand(f"*out_{port.register}") for port in others)], source.interface)
    function = (
        f"#include <stdint.h>\n\nstatic __inline__ uint{result.width}_t {identifier(source)}({', '.join(parameters)}) "
        f"{{\n{computed.condition}\n{computed.text(*ending)}"
        '#else\n#error "this target lacks the instructions, and there is no C to fall back on"\n#endif\n}\n'
    )
    return head + function.encode() + tail


def _insertions(source: Source, excerpt: Excerpt, form: Form) -> tuple[Insertion, Insertion]:
    """The guards are those of the function in its whole file, under each compiler."""
    folder = Path(source.folder).resolve()
    includes = Includes(folder, units.files_near(folder) if source.folder else ())
    uses = [replace(each.compilation, source=excerpt.source) for each in source.originals.values()]
    operands = tuple(Operand(name) for name, _ in excerpt.parameters), (Operand("", result_type=excerpt.result_type),)
    place = uses[0].path, excerpt.body_line, excerpt.inside_braces()
    return Definition(*place, source.interface, *operands, includes).insertions(excerpt.source, form, uses)


def _caveat(assumption: str) -> str:
    """Return the comment that states a rewrite's precondition, or "" if it has none."""
    one_line = " ".join(assumption.replace("*/", "* /").split())
    return f"/* Valid only where: {one_line} */\n" if assumption else ""


def identifier(source: Source) -> str:
    """Return the function's symbol as a C identifier."""
    return re.sub(r"\W", "_", source.symbol) if source.frame else "rewrite"
