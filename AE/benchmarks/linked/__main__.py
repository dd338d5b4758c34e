"""Third-party programs, built by their own build systems with LTO, and measured as linked files.

Each is deployed on, with its tests as the check, and compared with the stock builds. Two programs run at a time, and
finished rows are kept.

It needs Debian 12 with its packages cmake, meson, qemu-system-arm, qemu-system-misc, gcc-riscv64-unknown-elf,
gcc-arm-none-eabi, picolibc-arm-none-eabi, picolibc-riscv64-unknown-elf, wasi-libc and libclang-rt-14-dev-wasm32, and
Node 20.
"""

import json
import shlex
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from AE.benchmarks.linked.builds import Program, Target, of_target, shell
from AE.harness import command
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic_tasks.common.builds import toolchain

BASELINES = {"clang": "-Oz -flto", "gcc": "-Os -flto"}
STOCK = (("clang", "-Oz -flto"), ("clang", "-Oz"), ("gcc", "-Os -flto"), ("gcc", "-Oz -flto"), ("gcc", "-Oz"))


def stock_size(program: Program, tree: Path, compiler: str, level: str) -> int:
    program.fresh(tree)
    shell(program.build(compiler, level), tree)
    return program.file_in(tree).size


def tuned(program: Program, tree: Path, compiler: str, evals: int) -> dict[str, Any]:
    """Deploy. Its figure is that of a fresh build through `supersonic-cc`."""
    out, level = tree.with_name(compiler), BASELINES[compiler]
    shutil.rmtree(out, ignore_errors=True)
    program.fresh(tree)
    options = {"build": program.build(compiler, level), "binary": program.binary, "check": program.check}
    options |= {"evals": str(evals), "out": str(out)}
    if program.llvm != toolchain.PINNED:
        options["clang"] = toolchain.pinned(program.llvm).clang
    words = ["supersonic", "deploy", "llvm", str(tree), *(f"--{key}={each}" for key, each in options.items())]
    began = time.monotonic()
    shell(shlex.join(words), tree)
    (result,) = json.loads((out / "result.json").read_text())["programs"]
    code = result["figures"].get("code before", 1) / result["figures"].get("code after", 1)
    found = {"before": result["baseline"]["value"], "after": result["value"], "check": result["check"]}
    return found | {"evaluations": result["evaluations"], "code": code, "seconds": time.monotonic() - began}


def main(
    out: Path,
    target: Target = "x86-64",
    compiler: Literal["clang", "gcc"] = "clang",
    llvm: str = toolchain.PINNED,
    evals: int = 30,
    programs: str = "",
) -> None:
    def row(program: Program) -> list[object]:
        folder = out.absolute() / target / program.name
        tree, stock = folder / llvm / "tree", {}
        own = kept(folder / llvm / f"{compiler}.json", tuned, program, tree, compiler, evals)
        for by, level in (each for each in STOCK if target != "wasm" or each[0] == "clang"):
            file = folder / f"{llvm if by == 'clang' else by} {level}.json"
            is_own = (by, level) == (compiler, BASELINES[compiler])
            stock[f"{by} {level}"] = own["before"] if is_own else kept(file, stock_size, program, tree, by, level)
        best = min(stock, key=stock.__getitem__)
        ratios = own["before"] / own["after"], own["code"], stock[best] / own["after"]
        rest = f"`{best}`", own["check"], own["evaluations"], round(own["seconds"])
        return [program.name, f"{own['before']:,}", f"{own['after']:,}", *ratios, *rest]

    headings = "ratio", "code alone", "over the best stock build", "which is"
    table = Table("program", "bytes", "after", *headings, "check", "evaluations", "seconds")
    with ThreadPoolExecutor(2) as pool:
        for cells in pool.map(row, (each for each in of_target(target, llvm, programs) if each.searched)):
            table.add(*cells)
    table.add_geomeans()
    print(table)


if __name__ == "__main__":
    command.run(main)
