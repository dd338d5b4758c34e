"""Compiles a TVM module without scheduling it further, and links it into a shared library."""

import tempfile
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import tvm
import tvm_ffi.libinfo
from tvm import relax
from tvm.relax.backend.cpu_generic import pipeline
from tvm.support import cc

from supersonic_tasks.tvm.kernels.code import OWN
from supersonic_tasks.tvm.kernels.operations import Operation
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.lowering import entry, extremes, kernel_calls, storage
from supersonic_tasks.tvm.measure.harness import is_graph

_EAX, _EBX, _ECX, _EDX = range(4)
_AVX, _AVX512 = 0x06, 0xE6
_CPUID_BITS = {
    (1, 0, _ECX, 0): {"sse3": 0, "ssse3": 9, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23},
    (1, 0, _ECX, _AVX): {"fma": 12, "avx": 28, "f16c": 29},
    (7, 0, _EBX, 0): {"bmi": 3, "bmi2": 8},
    (7, 0, _EBX, _AVX): {"avx2": 5},
    (7, 0, _EBX, _AVX512): {
        "avx512f": 16,
        "avx512dq": 17,
        "avx512ifma": 21,
        "avx512cd": 28,
        "avx512bw": 30,
        "avx512vl": 31,
    },
    (7, 0, _ECX, 0): {"gfni": 8},
    (7, 0, _ECX, _AVX512): {
        "avx512vbmi": 1,
        "avx512vbmi2": 6,
        "avx512vnni": 11,
        "avx512bitalg": 12,
        "avx512vpopcntdq": 14,
    },
    (7, 0, _EDX, _AVX512): {"avx512fp16": 23},
    (7, 1, _EAX, _AVX): {"avxvnni": 4, "avxifma": 23},
    (7, 1, _EAX, _AVX512): {"avx512bf16": 5},
    (7, 1, _EDX, _AVX): {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10},
    (0x80000001, 0, _ECX, 0): {"lzcnt": 5, "sse4a": 6, "xop": 11, "fma4": 16, "tbm": 21},
}
"""The x86 features that LLVM uses unasked, by CPUID's leaf, subleaf and word, and the register state that they need."""
_COMPILED = "tuned_"


def build(module: Any, target: Any, *last_passes: Any, is_model: bool = False) -> Any:
    """TVM's storage rewriting would move the sums of our own kernels from registers to the heap, so they go without."""
    has_kernels = any(OWN in (each.attrs or {}) for each in module.functions.values())
    with tvm.transform.PassContext(config={"tirx.disable_storage_rewrite": has_kernels}):
        if not is_graph(module):
            return tvm.tirx.build(tvm.transform.Sequential(last_passes)(module), target=target)
        checks = [tvm.transform.module_pass(entry.with_checked_inputs, opt_level=0)] * is_model
        plan, *finishing = pipeline.finalize_passes(target)
        mend = tvm.transform.module_pass(storage.allocated_in_scope, opt_level=0)
        passes = *pipeline.dataflow_lower_passes(target), *checks, plan, mend, *finishing, *last_passes
        return relax.build(
            module,
            target,
            relax_pipeline=tvm.transform.Sequential(passes),
            tir_pipeline=entry.unaligned_pipeline() if is_model else "default",
        )


def link(library: Any, file: str, *sources: str) -> None:
    """Write a shared library, with the system's C compiler or, if there is none, with the pinned Clang."""
    compiler, options = cc.get_cc(), ["-O1", *(f"-I{each}" for each in tvm_ffi.libinfo.include_paths())]
    if not compiler:
        from supersonic_tasks.common.builds import toolchain  # It needs more than the exported script has.

        clang = toolchain.pinned()
        compiler, options = clang.clang, [*options, *clang.flags]
    library.export_library(file, addons=list(sources), cc=compiler, options=options)


def export(module: Any, target: Any, is_model: bool, file: str) -> None:
    """Write a library as the user gets it: with runtime.c, which checks the processor before each function runs."""
    names: list[str] = []

    def renamed(function: Any, *_: Any) -> Any:
        if "global_symbol" not in function.attrs:
            return function
        names.append(str(function.attrs["global_symbol"]))
        return function.with_attr("global_symbol", _COMPILED + names[-1])

    library = build(module, target, tvm.tirx.transform.prim_func_pass(renamed, opt_level=0), is_model=is_model)
    entries = {name: name for name in names} | ({"main": names[0]} if len(names) == 1 else {})  # TVM's default entry.
    lines = (f'CHECKED({at}, "{name}", "{_COMPILED}{entries[name]}")' for at, name in enumerate(entries))
    template = Template(resources.files(__package__).joinpath("runtime.c").read_text())
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "runtime.c")
        source.write_text(template.substitute(needs="\n".join(_needs(target)), entries="\n".join(lines)))
        link(library, file, str(source))


def export_model(module: Any, target: Any, schedule_of: Callable[[Operation], Schedule], file: str) -> None:
    """Export a module that came from ONNX."""
    export(extremes.keeping_nan(kernel_calls.scheduled(module, schedule_of)), target, True, file)


def features_of(target: Any) -> set[str]:
    """Return the instruction sets that code for a target may use."""
    features = tvm.target.codegen.llvm_get_cpu_features(target)
    return {name for bits in _CPUID_BITS.values() for name in bits if name in features}


def _needs(target: Any) -> Iterator[str]:
    """Yield the C statement that checks each feature of a target."""
    features = features_of(target)
    for (leaf, subleaf, word, state), bits in _CPUID_BITS.items():
        for name in (each for each in bits if each in features):
            yield f'need("{name}", {leaf}u, {subleaf}, {word}, {bits[name]}, {state});'
