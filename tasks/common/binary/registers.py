"""The names by which inline assembly may refer to the frame pointer's register."""

import re

FRAME_POINTER = r"(?i:[er]?bpl?|fp|r7|r11|v4|v8|[xw]29|s0|x8|r31|\$?(?:30|s8|r22))"
"""Matches the register and its aliases on x86, Arm, AArch64, RISC-V, PowerPC, MIPS and LoongArch."""


def uses_frame_register(source: str) -> bool:
    """Return whether the inline assembly of C or C++ text names that register."""
    statements = re.findall(r'\b_*(?i:asm)_*\b(?:"(?:[^"\\]|\\.)*"|[^;"])*', source)
    return any(re.search(rf'"%?{FRAME_POINTER}"', each) for each in statements)
