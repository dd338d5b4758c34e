"""Compiles a TVM module without scheduling it further, and links it into a shared library."""

from typing import Any

import tvm
from tvm import relax
from tvm.relax.backend.cpu_generic import pipeline
from tvm.support import cc

from supersonic_tasks.tvm import importing


def build(module: Any, target: Any, own_kernels: bool = False) -> Any:
    """TVM's storage rewriting would move the sums of our own kernels from registers to the heap, so they go without."""
    with tvm.transform.PassContext(config={"tirx.disable_storage_rewrite": own_kernels}):
        if not importing.is_graph(module):
            return tvm.tirx.build(module, target=target)
        passes = pipeline.dataflow_lower_passes(target) + pipeline.finalize_passes(target)
        return relax.build(module, target, relax_pipeline=tvm.transform.Sequential(passes))


def link(library: Any, file: str) -> None:
    """Write a shared library, with the system's C compiler or, if there is none, with the pinned Clang."""
    if cc.get_cc():
        library.export_library(file)
    else:
        from supersonic_tasks.common.builds import toolchain  # The exported script goes without it.

        clang = toolchain.pinned()
        library.export_library(file, cc=clang.clang, options=list(clang.flags))
