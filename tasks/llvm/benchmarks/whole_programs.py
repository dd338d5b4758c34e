"""The benchmarks of `--corpus all`: beside each project's files, its whole programs and some units that gcc compiles.

A name is the kind, the processor and then the workload or file, as in `linked/thumb/zopfli/matches` or
`gcc/x86-64/lua/ltm.c`. Those for Thumb and RISC-V need newlib's headers, and gcc's need a gcc for that processor.
"""

import shlex
from dataclasses import replace
from itertools import zip_longest

from supersonic.protocol import Program
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.llvm.linked.build import Commands
from supersonic_tasks.llvm.linked.clang_program import ClangProgram
from supersonic_tasks.llvm.linked.outputs import Outputs
from supersonic_tasks.llvm.units.compiler import Command, Compiler
from supersonic_tasks.llvm.units.gcc_unit import GccUnit
from supersonic_tasks.llvm.units.tunable import Tunable

_NEWLIB = "-isystem /usr/include/newlib"
TARGETS = {
    "x86-64": "",
    "thumb": f"--target=thumbv7em-none-eabi -mcpu=cortex-m4 {_NEWLIB}",
    "risc-v": f"--target=riscv32-unknown-elf -march=rv32imac -msave-restore {_NEWLIB}",
}
_BARE = "-nostdlib -Wl,-e,main,--unresolved-symbols=ignore-all"
_CLANG = {name: f"{flags} {_BARE}" if flags else "-lm" for name, flags in TARGETS.items()}
_GCC = {
    "x86-64": "gcc",
    "thumb": "arm-none-eabi-gcc -mcpu=cortex-m4",
    "risc-v": f"riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -msave-restore {_NEWLIB}",
}
_LTO = "-Oz -flto -w -fuse-ld=lld -Wl,--gc-sections,--icf=all"
_WORKLOADS = (
    "zopfli/matches", "lzma-sdk/ppmd", "lzma-sdk/encode", "libastro/moon", "munk2d/march", "cmark-gfm/escape",
    "libyaml/scan", "argon2/hash",
)  # fmt: skip
HOSTED = ("hiredis", "libuv")
"""These projects need headers that a C library for firmware lacks."""


def benchmarks() -> tuple[Program, ...]:
    """Return each project's benchmarks with the kinds in turn, since a search takes the first few of each project."""
    projects: dict[str, list[Program]] = {}
    for each in sources.benchmarks():
        projects.setdefault(each.project, []).append(each)
    found = []
    for number, (project, files) in enumerate(projects.items()):
        processors = [*_CLANG, *_CLANG][number % len(_CLANG) :][: len(_CLANG)]
        linked = [f"linked/{each}/{name}" for each in processors for name in _WORKLOADS if name.startswith(project)]
        in_c = [each.name for each in files if each.name.endswith(".c") and each.split != "test"]
        if project in HOSTED:
            processors = ["x86-64"]
        by_gcc = [f"gcc/{processor}/{name}" for processor, name in zip(processors, in_c, strict=False)]
        rows = zip_longest([each.name for each in files], linked, by_gcc)
        found += [replace(files[0], name=name) for row in rows for name in row if name]
    return tuple(found)


def load(program: Program, compiler: Compiler) -> Tunable | None:
    """Build one of these benchmarks. Return None for any other program."""
    kind, _, rest = program.name.partition("/")
    processor, _, name = rest.partition("/")
    if program.path or program.content or kind not in ("linked", "gcc") or processor not in _CLANG:
        return None
    source, tools = sources.locate(Program(name), (), ()), compiler.toolchain
    if kind == "gcc":
        words = (*_GCC[processor].split(), *source.flags, "-Os", "-w", "-c", source.file)
        return GccUnit(program.name, Command(words, source.directory, words), compiler)
    compiling = shlex.join([tools.clang, *tools.flags, *source.flags, source.file])
    script = (
        f'out="$PWD" && cd {shlex.quote(source.directory)} && {compiling} {_LTO} {_CLANG[processor]} -o "$out/program"'
    )
    return ClangProgram(Outputs(sources.DRIVERS, Commands(script, "program"), compiler), "program")
