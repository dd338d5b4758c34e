"""Lists the x86-64 microarchitecture levels, and checks that this machine can run one."""

from supersonic.protocol import BadInput
from supersonic_tasks.common.machine.processor import Processor

_V2 = ("popcnt", "sse4_1", "sse4_2", "ssse3", "cx16")
_V3 = (*_V2, "bmi1", "bmi2", "lzcnt", "movbe", "avx", "avx2", "fma", "f16c")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
LEVELS = {"x86-64": (), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}
MACROS = {"popcnt": "__POPCNT__", "lzcnt": "__LZCNT__", "bmi1": "__BMI__", "bmi2": "__BMI2__"}
"""For each extension that a rewrite may use, the macro that compilers define when it is enabled."""
X86_64 = frozenset(("__x86_64__", "__LP64__"))
"""The macros of the only target for which a rewrite holds."""


def require(processor: Processor, march: str) -> None:
    """Raise `BadInput` unless `march` is a known level that the processor can run."""
    if march not in LEVELS:
        raise BadInput(f"unknown --march '{march}'. Known: {', '.join(LEVELS)}")
    if processor.machine != "x86_64":
        raise BadInput(f"the stoke task times x86-64 code natively, and this machine is {processor.machine}")
    if missing := [each for each in LEVELS[march] if each not in processor.features]:
        highest = [name for name, needs in LEVELS.items() if processor.features.issuperset(needs)][-1]
        raise BadInput(f"this CPU cannot run --march {march}: it lacks {', '.join(missing)}. Try --march {highest}")
