"""What ships for each processor: the plans under which functions are compiled, and the policy that inlines."""

import functools
import pkgutil
import re
import tomllib
from types import ModuleType

from supersonic.protocol import Choice, Observation
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.clang import features

TABLE = "plans.toml"
PROCESSORS = {"x86-64": r"x86_64-(?!.*x32$).*", "thumb": r"thumbv[678].*", "risc-v": r"riscv(32|64)-.*"}


def processor_of(triple: str) -> str:
    for name, pattern in PROCESSORS.items():
        if re.fullmatch(pattern, triple):
            return name
    raise Unsupported(f"there is no policy for {triple.partition('-')[0]}, but only for {', '.join(PROCESSORS)}")


@functools.cache
def plans(processor: str) -> list[list[str]]:
    """Return the edits of each plan. Each saves the most that one can beside those before it."""
    return [each.split() for each in tomllib.loads((pkgutil.get_data(__package__, TABLE) or b"").decode())[processor]]


def score(processor: str, observation: Observation, look: int, choice: Choice) -> float:
    """Rate a choice as the processor's client does, at a rollout's look of this number."""
    policy = _policy(processor)
    history = [float(look > 0 and each == choice.action) for each in policy.STATE]
    state = observation.features if tuple(policy.STATE) == features.NAMES else history
    return float(policy.score(state, choice.action, choice.features))


@functools.cache
def _policy(processor: str) -> ModuleType:
    if processor == "thumb":
        from supersonic_tasks.llvm.owned.policies import thumb

        return thumb
    if processor == "risc-v":
        from supersonic_tasks.llvm.owned.policies import risc_v

        return risc_v
    from supersonic_tasks.llvm.owned.policies import x86_64

    return x86_64
