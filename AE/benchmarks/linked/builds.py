"""The builds of `programs.toml`: how each third-party program is built and tested, for each processor and compiler."""

import glob
import os
import shlex
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from AE.harness import debian
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.machine import downloads

TABLE = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
FIRMWARE = Path(__file__).with_name("firmware")
Target = Literal["x86-64", "cortex-m", "risc-v", "wasm"]
_SECTIONS = "-ffunction-sections -fdata-sections"
_GOLD = "-fuse-ld=gold -Wl,--icf=all,--gc-sections"
_QEMU = "-nographic -monitor none -serial none -semihosting -kernel firmware.elf"


@dataclass(frozen=True)
class Board:
    gcc: str
    clang: str
    flags: str
    libraries: str
    """The folder of its libraries, within picolibc's and gcc's own."""
    memory: int
    qemu: str


BOARDS = {
    "cortex-m": Board(
        "arm-none-eabi",
        "--target=thumbv7em-none-eabi -fshort-enums",
        "-mcpu=cortex-m4 -mfloat-abi=soft",
        "thumb/v7e-m/nofp",
        0,
        "qemu-system-arm -M mps2-an386",
    ),
    "risc-v": Board(
        "riscv64-unknown-elf",
        "--target=riscv32-unknown-elf",
        "-march=rv32imac -mabi=ilp32 -msave-restore",
        "rv32imac/ilp32",
        0x80000000,
        "qemu-system-riscv32 -M virt -bios none",
    ),
}


@dataclass(frozen=True)
class Program:
    name: str
    target: str
    llvm: str = toolchain.PINNED

    @property
    def searched(self) -> bool:
        return self.target != "x86-64" or self._entry.get("searched", False)

    @property
    def _entry(self) -> Any:
        return TABLE["hosted" if self.target == "x86-64" else "firmware"][self.name]

    @property
    def sources(self) -> Path:
        if (package := self._entry["package"]) in debian.SHA256:
            top = debian.upstream_source(package)
        else:
            top = downloads.source_package(package, **TABLE["python"][package])
        return top / self._entry.get("folder", "")

    @property
    def binary(self) -> str:
        return self._entry.get("binary", "module.wasm" if self.target == "wasm" else "firmware.elf")

    @property
    def check(self) -> str:
        if self.target == "wasm":
            return f"node --no-warnings {shlex.quote(str(FIRMWARE / 'wasi.mjs'))} {self.binary}"
        return self._entry.get("check") or f"{BOARDS[self.target].qemu} {_QEMU}"

    def build(self, compiler: str, level: str) -> str:
        """Return the shell command that configures and builds it."""
        return " && ".join(self.steps(compiler, level))

    def steps(self, compiler: str, level: str, launcher: str = "") -> tuple[str, str, str]:
        """Return the shell commands that set its variables, configure it and build it.

        It has section garbage collection and, where the linker has it, ICF. `level` holds the `-O` and LTO flags. With
        a `launcher`, the compilers are called through that.
        """
        cc, cxx, archiver, linking = self.tools(compiler)
        flags = f"{level} {_SECTIONS} {self._entry.get('flags', '')}".strip()
        variables = {"CC": f"{launcher} {cc}".strip(), "CXX": f"{launcher} {cxx}".strip(), "AR": archiver}
        variables |= {"CFLAGS": flags, "CXXFLAGS": flags}
        script = self._entry["build"]
        if self.target == "x86-64":
            variables["LDFLAGS"] = level
        else:
            sources = [FIRMWARE / f"{self.name}.c", *([] if self.target == "wasm" else [FIRMWARE / "start.c"])]
            # They are compiled in the folder, as a firmware project's own files are.
            script += f" && cp {shlex.join(map(str, [*sources, FIRMWARE / 'sample.h']))} firmware/"
            script = f"mkdir -p firmware && {script}"
            include, library = self._entry["library"].split()
            for each in sources:
                script += f" && $CC $CFLAGS {include} -c firmware/{each.name} -o firmware/{each.stem}.o"
            script += f" && $CC $CFLAGS firmware/*.o {library} {linking} -o {self.binary}"
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        return f"export {exports}", self._entry.get("configure", "true"), script

    def fresh(self, tree: Path) -> None:
        shutil.rmtree(tree, ignore_errors=True)
        shutil.copytree(self.sources, tree, symlinks=True)

    def file_in(self, tree: Path) -> Object:
        return objects.read((tree / self.binary).read_bytes())

    def tools(self, compiler: str) -> tuple[str, str, str, str]:
        """Return the C compiler, the C++ compiler, the archiver and the link's flags.

        On x86-64 those flags are part of the compilers, since not every project gives LDFLAGS to every link.
        """
        found = toolchain.pinned(self.llvm)
        archiver, lld = toolchain.beside(found.opt, "llvm-ar", found.version), "-fuse-ld=lld -Wl,--icf=all"
        if self.target == "x86-64" and compiler == "gcc":
            return f"gcc {_GOLD}", f"g++ {_GOLD}", "gcc-ar", ""
        if self.target == "x86-64":
            # Through /lib, CMake misreads the paths of C++ headers, and so builds everything again each time.
            clang = (
                f"{shlex.join([found.clang, *found.flags])} --gcc-toolchain=/usr -Qunused-arguments {lld},--gc-sections"
            )
            return clang, f"{clang} --driver-mode=g++", archiver, ""
        if self.target == "wasm":
            builtins = glob.glob("/usr/lib/llvm-*/lib/clang/*/lib/wasi/libclang_rt.builtins-wasm32.a")[0]
            linking = f"-nodefaultlibs -lc {builtins} -Wl,--strip-all,--compress-relocations"
            return f"{found.clang} --target=wasm32-wasi --sysroot=/usr", "", archiver, linking
        board = BOARDS[self.target]
        libc, libgcc = f"/usr/lib/picolibc/{board.gcc}", glob.glob(f"/usr/lib/gcc/{board.gcc}/*/")[0]
        flags, script = f"{board.flags} -isystem {libc}/include", shlex.quote(str(FIRMWARE / "board.ld"))
        linking = f"-nostdlib -L{libc}/lib/{board.libraries} -L{libgcc}{board.libraries} -lc -lgcc"
        linking += f" -Wl,--gc-sections,--defsym=board={board.memory} -T {script}"
        if compiler == "gcc":
            return f"{board.gcc}-gcc {flags}", "", f"/usr/bin/{board.gcc}-gcc-ar", linking
        return f"{found.clang} {board.clang} {flags}", "", archiver, f"{lld} {linking}"


def shell(script: str, tree: Path, **variables: str) -> float:
    """Run a command, with its output in a log beside the tree, and return the processor time that it took."""
    with open(tree.with_suffix(".log"), "a") as log:
        process = subprocess.Popen(script, shell=True, cwd=tree, env=os.environ | variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{script} fails: see {log.name}")
    return usage.ru_utime + usage.ru_stime


def of_target(target: str, llvm: str, only: str = "") -> list[Program]:
    """Return a processor's programs, or `only` those of a list with commas."""
    names = ["littlefs"] if target == "wasm" else TABLE["hosted" if target == "x86-64" else "firmware"]
    return [Program(name, target, llvm) for name in names if not only or name in only.split(",")]
