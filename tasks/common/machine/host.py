"""Describes the processor and the threads that kernels are scheduled for."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from supersonic_tasks.common.machine.processor import Processor

_USUAL_CACHES = {1: 32 << 10, 2: 512 << 10, 3: 16 << 20}


@dataclass(frozen=True)
class Host:
    threads: int
    vector_bytes: int
    registers: int
    l1: int
    """The bytes of each level of cache."""
    l2: int
    l3: int
    features: frozenset[str] = frozenset()
    """The instruction sets, under LLVM's names."""

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    @classmethod
    def here(cls, threads: int, only: Collection[str] | None = None) -> Self:
        """Describe this machine, or this machine with `only` the features of an older one."""
        processor, caches = Processor.here(), dict(_USUAL_CACHES)
        features = frozenset((each.replace("_", "") for each in processor.features) if only is None else only)
        vector_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
        for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
            if size.with_name("type").read_text().strip() != "Instruction":
                caches[int(size.with_name("level").read_text())] = int(size.read_text().strip("K\n")) << 10
        registers = 32 if vector_bytes == 64 or processor.machine == "aarch64" else 16
        return cls(threads, vector_bytes, registers, caches[1], caches[2], caches[3], features)
