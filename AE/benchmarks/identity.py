"""The share of the corpus's units that pass the identity check, on each target.

    python -m AE.benchmarks.identity [--clang CLANG] [--targets NAME,...]

The reference is the object that clang's driver writes for the unit's own command. A unit that clang itself cannot
compile for a target, such as one that needs OpenSSL's headers, is counted apart. It needs Debian's
libstdc++-12-dev-ARCH-cross for armhf, arm64 and riscv64.
"""

import argparse
import functools
import glob
import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from AE.benchmarks.tables import row
from supersonic.protocol import Program
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm import catalogue, driver
from supersonic_tasks.llvm.actions import Actions
from supersonic_tasks.llvm.baseline import STILL_CLOCK
from supersonic_tasks.llvm.steps import Steps
from supersonic_tasks.llvm.unit import Compiler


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
        reference = Path(folder, "unit.o")
        clock = [word for each in STILL_CLOCK for word in ("-Xclang", each)]
        command = [
            tools.clang,
            *tools.flags,
            *flags,
            *source.flags,
            *clock,
            "-Oz",
            "-c",
            source.file,
            "-o",
            str(reference),
        ]
        if compiler.run(command, source.directory).status:
            return "does not compile"
        try:
            made = Steps(driver.ask(command, source.directory), compiler.tools, Path(folder)).unedited.object
        except Failed:
            made = b""
        if made == reference.read_bytes():
            return "identical"
        if made and objects.read(made).same_as(objects.read(reference.read_bytes())):
            return "relabelled"
    print(f"differs: {program.name} {flags[0]}", flush=True)
    return "differs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clang", default="")
    parser.add_argument("--targets", default=",".join(TARGETS))
    options = parser.parse_args()
    compiler = Compiler(tools := toolchain.find(options.clang), Actions(catalogue.edits(tools, "size")), "-Oz", 60)
    row("target", "units", "pass", "share", "byte for byte", "do not compile", heading=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name in options.targets.split(","):
            counts = Counter(pool.map(functools.partial(verdict, compiler, TARGETS[name]), sources.benchmarks()))
            same = counts["identical"] + counts["relabelled"]
            units, apart = same + counts["differs"], counts["does not compile"]
            row(name, str(units), str(same), f"{same / units:.1%}", str(counts["identical"]), str(apart))


if __name__ == "__main__":
    main()
