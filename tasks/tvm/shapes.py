"""Reads `--shape`."""

import re

from supersonic.protocol import BadInput


def parse(text: str) -> dict[str, list[int]]:
    """`input=1x3x224x224 batch=4`: the shapes of inputs, and the sizes of named axes."""
    shapes = {}
    while text := text.strip():
        found = re.match(r"([^=]+)=([1-9][0-9]{0,9}(?:x[1-9][0-9]{0,9})*)(?:\s|$)", text)
        if not found:
            raise BadInput(f"--shape {text}: write a name and sizes above zero, as in --shape input=1x3x224x224")
        shapes[found[1]], text = list(map(int, found[2].split("x"))), text[found.end() :]
    return shapes
