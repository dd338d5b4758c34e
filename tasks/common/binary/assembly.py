"""Finds the inline assembly that could see a change in the function around it."""

import re

_FRAME_POINTER = r"[er]?bpl?|fp|r7|r11|v4|v8|[xw]29|s0|x8|r31"
"""The register and its aliases on x86, Arm, AArch64, RISC-V and PowerPC."""
_FRAME = re.compile(rf"""\b(?:{_FRAME_POINTER})\b|["{{]\$?(?:30|s8|r22)["}}]|\$(?:30|s8|r22)\b""", re.I)
_STACK = re.compile(r"\b(?:rsp|pushfq?)\b|\b(?:pushq?|callq?)\s+[^\s{]", re.I)
_STRING = r'"(?:[^"\\\n]|\\.)*"'


def in_source(source: str) -> str:
    """Return the strings of all the assembly statements in C or C++ text: instructions, registers and clobbers."""
    statements = re.findall(rf'\b_*(?i:asm)_*\b(?:{_STRING}|[^;"])*', source)
    return re.sub(r"\\[nt]", " ", " ".join(re.findall(_STRING, " ".join(statements))))


def in_ir(ir: str) -> str:
    """Return the instructions and constraints of all the assembly statements in LLVM IR."""
    return re.sub(r"\\[0-9A-F]{2}", " ", " ".join(re.findall(r' asm [a-z ]*("[^"]*", "[^"]*")', ir)))


def uses_frame_register(text: str) -> bool:
    """Return whether assembly names the frame pointer's register, which it may borrow only while that is free."""
    return bool(_FRAME.search(text))


def uses_stack(text: str) -> bool:
    """Return whether x86-64 assembly may write below the stack pointer.

    A function that calls no other keeps its locals there, so inlining its last call would have them overwritten.
    """
    return bool(_STACK.search(text))
