"""Spells an instruction in Intel syntax, for a header that is compiled with `-masm=intel`."""

import re

from supersonic_tasks.stoke.x86 import forms, reader

_RENAMED = {"cwtd": "cwd", "cltd": "cdq", "cqto": "cqo", "movsl": "movsxd"}
_RENAMED |= {"movsb": "movsx", "movsw": "movsx", "movzb": "movzx", "movzw": "movzx"}
_ADDRESS = re.compile(r"(-?\d*)\((%\w+)?(?:,(%\w+)(?:,(\d))?)?\)")


def translate(line: str) -> str:
    """Translate one line of a rewrite. Registers keep their `%`, so that the header can find them."""
    (statement,) = reader.read(line, "the rewrite").statements
    has_suffix = forms.match(statement)[0].instruction.suffix
    mnemonic = statement.mnemonic[:-1] if has_suffix else statement.mnemonic
    operands = ", ".join(_operand(each) for each in reversed(statement.operands))
    return f"{_RENAMED.get(mnemonic, mnemonic)} {operands}".strip()


def _operand(text: str) -> str:
    address = _ADDRESS.fullmatch(text)
    if not address:
        return text.removeprefix("$")
    offset, base, index, scale = address.groups()
    terms = [base, f"{index}*{scale}" if scale else index, offset]
    return "[" + "+".join(filter(None, terms)).replace("+-", "-") + "]"
