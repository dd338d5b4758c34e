"""Describes the processor and the threads that kernels are scheduled for."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from supersonic_tasks.common.machine.processor import Processor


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
    def usual(cls, threads: int, vector_bytes: int, machine: str) -> Self:
        """Describe a typical processor of an architecture that has such vectors."""
        l1, l2 = (48 << 10, 1 << 20) if vector_bytes == 64 else (32 << 10, 512 << 10)
        return cls(threads, vector_bytes, 32 if vector_bytes == 64 or machine == "aarch64" else 16, l1, l2, 16 << 20)

    @classmethod
    def here(cls, threads: int, only: Collection[str] | None = None) -> Self:
        """Describe this machine, or this machine with `only` the features of an older one."""
        processor, caches = Processor.here(), dict[str, Any]()
        features = frozenset((each.replace("_", "") for each in processor.features) if only is None else only)
        vector_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
        for size in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size"):
            level = int(size.with_name("level").read_text())
            if size.with_name("type").read_text().strip() != "Instruction" and level <= 3:
                caches[f"l{level}"] = int(size.read_text().strip("K\n")) << 10
        return replace(cls.usual(threads, vector_bytes, processor.machine), features=features, **caches)
