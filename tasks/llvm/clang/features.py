"""The observation of a program: its IR after clang's own pipeline, and a feature vector of fixed length."""

import math
import re
from collections import Counter

from supersonic.protocol import Observation
from supersonic_tasks.common.binary.objects import AARCH64, ARM, RISCV, X86, X86_64, Object
from supersonic_tasks.llvm.clang.module import OPCODE

TEXT_LIMIT = 1 << 20
_OPCODES = (
    "alloca", "load", "store", "getelementptr", "call", "br", "switch", "phi", "select", "icmp", "fcmp",
    "add", "mul", "and", "shl", "zext", "fmul", "ret", "unreachable",
)  # fmt: skip
_SECTIONS = (".text", ".rodata", ".eh_frame")
_PROCESSORS = {"x86": (X86, X86_64), "arm": (ARM, AARCH64), "risc-v": (RISCV,)}
NAMES = (
    "log-bytes",
    "log-functions",
    "log-instructions-per-function",
    "log-instructions-per-block",
    "internal-functions",
    "loops",
    "tail-calls",
    *(f"bytes-in{name}" for name in _SECTIONS),
    *_OPCODES,
    *(f"for-{name}" for name in _PROCESSORS),
)
"""A new feature goes at the end, where a client that was trained without it ignores it."""
_FUNCTION = re.compile(r"^define .*?^}$", re.M | re.S)
_NOISE = re.compile(r"^ +#dbg_.*\n|,? ![\w.]+ !\d+| +; preds = .*|, align \d+| #\d+", re.M)
NONE = Observation("", (0.0,) * len(NAMES))
"""The observation of a program that has no module of its own."""


def observe(ir: str, built: Object) -> Observation:
    """Return the observation of a module. Its features are in the order of `NAMES`."""
    functions = _FUNCTION.findall(ir)
    code = "\n".join(functions)
    text = _NOISE.sub("", code)
    opcodes = Counter(OPCODE.findall(text))
    instructions, count = max(opcodes.total(), 1), max(len(functions), 1)
    blocks = max(sum(opcodes[name] for name in ("br", "switch", "ret", "unreachable", "invoke")), 1)

    def bytes_in(prefix: str) -> int:
        return sum(size for section, size in built.sections.items() if section.startswith(prefix))

    shares = [
        sum(each.startswith("define internal") for each in functions) / count,
        code.count("!llvm.loop") / blocks,
        text.count("tail call") / instructions,
        *(bytes_in(name) / built.size for name in _SECTIONS),
        *(opcodes[name] / instructions for name in _OPCODES),
        *(built.machine in machines for machines in _PROCESSORS.values()),
    ]
    sizes = (built.size, count, instructions / count, instructions / blocks)
    # The square root spreads out the small shares, where most programs lie.
    return Observation(text[:TEXT_LIMIT], (*map(math.log, sizes), *map(math.sqrt, shares)))
