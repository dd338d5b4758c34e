"""Writes the `header` artifact: the function with a rewrite as its body, and its own C to fall back on."""

import re
from dataclasses import replace
from pathlib import Path

from supersonic_tasks.stoke.compile import units
from supersonic_tasks.stoke.compile.guards import Guard, guard_of
from supersonic_tasks.stoke.compile.includes import Includes
from supersonic_tasks.stoke.frontend.computation import TYPES, Form, unused_prefix
from supersonic_tasks.stoke.frontend.excerpt import Excerpt
from supersonic_tasks.stoke.frontend.sources import Source


def write(source: Source, form: Form | None, assumption: str) -> bytes:
    """Return the header, which holds only the C if `form` is None. Raise `ValueError` if the C cannot be edited."""
    guard = f"SUPERSONIC_{identifier(source)}_H"
    head, tail = f"{_caveat(assumption) if form else ''}#ifndef {guard}\n#define {guard}\n\n".encode(), b"\n#endif\n"
    inputs, (result, *others) = source.interface.inputs, source.interface.outputs
    if excerpt := source.excerpt:
        if not form:
            return head + excerpt.inline(b"", b"").strip() + b"\n" + tail
        computed = form([name for name, _ in excerpt.parameters], unused_prefix(excerpt.source))
        conversion = f"({excerpt.result_type})" if excerpt.result_type else ""
        ending = f"return {conversion}({TYPES[result.width]}){computed.results[0]};"
        before, after = computed.around_body([ending], _guards(source, excerpt))
        return head + excerpt.inline(before.encode(), after.encode()).strip() + b"\n" + tail
    assert form
    names = [f"in_{str(port)[1:]}" for port in inputs]
    parameters = [f"uint{port.width}_t {name}" for port, name in zip(inputs, names, strict=True)]
    parameters += [f"uint{port.width}_t *out_{port.register}" for port in others]
    computed = form(names, "supersonic_")
    values = [f"({TYPES[port.width]}){each}" for port, each in zip((result, *others), computed.results, strict=True)]
    stores = (f"*out_{port.register} = {each};" for port, each in zip(others, values[1:], strict=True))
    function = (
        f"#include <stdint.h>\n\nstatic __inline__ uint{result.width}_t {identifier(source)}({', '.join(parameters)}) "
        f"{{\n{computed.condition}\n{computed.text(*stores, f'return {values[0]};')}"
        '#else\n#error "this target lacks the instructions, and there is no C to fall back on"\n#endif\n}\n'
    )
    return head + function.encode() + tail


def _guards(source: Source, excerpt: Excerpt) -> list[Guard]:
    """Return the function's guard in its whole file, under each compiler."""
    folder = Path(source.folder).resolve()
    includes = Includes(folder, units.files_near(folder) if source.folder else ())
    read = (replace(each.compilation, source=excerpt.source).preprocessed() for each in source.originals.values())
    return [guard_of(each, each.inclusions[0].file, excerpt.body_line, includes) for each in read]


def _caveat(assumption: str) -> str:
    """Return the comment that states a rewrite's precondition, or "" if it has none."""
    one_line = " ".join(assumption.replace("*/", "* /").split())
    return f"/* Valid only where: {one_line} */\n" if assumption else ""


def identifier(source: Source) -> str:
    """Return the function's symbol as a C identifier."""
    return re.sub(r"\W", "_", source.symbol) if source.frame else "rewrite"
