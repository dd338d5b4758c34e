"""The share of the corpus's units that pass the identity check, on each target.

The reference is the object that clang's driver writes for the unit's own command. A unit that clang itself cannot
compile for a target, such as one that needs OpenSSL's headers, is counted apart. It needs Debian's
libstdc++-12-dev-ARCH-cross for armhf, arm64 and riscv64.
"""

import functools
import glob
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from AE.harness import command
from AE.report.markdown import Table
from supersonic.protocol import Program
from supersonic.storage.provenance import cores
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.clang import cc1
from supersonic_tasks.llvm.clang.baseline import STILL_CLOCK
from supersonic_tasks.llvm.clang.steps import Steps
from supersonic_tasks.llvm.edits import catalogue
from supersonic_tasks.llvm.edits.actions import Actions
from supersonic_tasks.llvm.units.compiler import Compiler


def linux(triple: str) -> list[str]:
    cxx = [each for pattern in ("c++/*", f"c++/*/{triple}") for each in glob.glob(f"/usr/{triple}/include/{pattern}")]
    folders = [word for each in cxx for word in ("-cxx-isystem", each)]
    return [f"--target={triple}", f"--sysroot=/usr/{triple}", *folders]


TARGETS = {
    "x86-64-pie": ["-fPIE"],
    "x86-64": ["-fno-pic"],
    "thumb": [*linux("arm-linux-gnueabihf"), "-mthumb", "-mcpu=cortex-m4", "-fno-pic"],
    "aarch64": linux("aarch64-linux-gnu"),
    "risc-v": linux("riscv64-linux-gnu"),
}


def verdict(compiler: Compiler, flags: list[str], program: Program) -> str:
    source, tools = sources.locate(program, (), ()), compiler.toolchain
    with tempfile.TemporaryDirectory() as folder:
        stock = Path(folder, "unit.o")
        clock = [word for each in STILL_CLOCK for word in ("-Xclang", each)]
        words = [tools.clang, *tools.flags, *flags, *source.flags, *clock, "-Oz", "-c", source.file, "-o", str(stock)]
        if compiler.warm(words, source.directory).status:
            return "does not compile"
        try:
            job = cc1.ask(words, source.directory, compiler.warm)
            made = Steps(job, compiler.tools(compiler.warm), Path(folder)).unedited.object
        except Failed:
            made = b""
        if made == stock.read_bytes():
            return "identical"
        if made and objects.read(made).same_as(objects.read(stock.read_bytes())):
            return "relabelled"
    print(f"differs: {program.name} {flags[0]}", flush=True)
    return "differs"


def main(clang: str = "", targets: str = ",".join(TARGETS)) -> None:
    compiler = Compiler(tools := toolchain.find(clang), Actions(catalogue.edits(tools, "size")), "-Oz", 60)
    table = Table("target", "units", "pass", "share", "byte for byte", "do not compile")
    with ThreadPoolExecutor(cores()) as pool:
        for name in targets.split(","):
            counts = Counter(pool.map(functools.partial(verdict, compiler, TARGETS[name]), sources.benchmarks()))
            same = counts["identical"] + counts["relabelled"]
            units, apart = same + counts["differs"], counts["does not compile"]
            table.add(name, units, same, f"{same / units:.1%}", counts["identical"], apart)
    print(table)


if __name__ == "__main__":
    command.run(main)
