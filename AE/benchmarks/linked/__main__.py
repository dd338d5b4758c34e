"""Third-party programs, built by their own build systems with LTO, and measured as linked files.

Each is deployed, then built again through the exported launcher, tested, and compared with the stock builds.
On x86-64, `prior` then searches with as many evaluations. Two programs run at a time, and finished rows are kept.

It needs Debian 12 with its packages cmake, meson, qemu-system-arm, qemu-system-misc, gcc-riscv64-unknown-elf,
gcc-arm-none-eabi, picolibc-arm-none-eabi, picolibc-riscv64-unknown-elf, wasi-libc and libclang-rt-14-dev-wasm32, and
Node 20.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from AE.benchmarks.linked.builds import Program, Target, of_target
from AE.harness import command
from AE.harness.search import best_after, search
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.environment.evaluator import Evaluator
from supersonic.policy_definition.programs import find
from supersonic.protocol.connection import task_spec
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object

BASELINES = {"clang": "-Oz -flto", "gcc": "-Os -flto"}
STOCK = (("clang", "-Oz -flto"), ("clang", "-Oz"), ("gcc", "-Os -flto"), ("gcc", "-Oz -flto"), ("gcc", "-Oz"))
EARLY = 4
"""The client and `prior` are compared after this many evaluations too."""


def fresh(program: Program, tree: Path) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    shutil.copytree(program.sources, tree, symlinks=True)


def built(program: Program, tree: Path, script: str, **variables: str) -> Object:
    fresh(program, tree)
    with open(tree.with_suffix(".log"), "w") as log:
        subprocess.run(script, shell=True, cwd=tree, env=os.environ | variables, stdout=log, stderr=log, check=True)
    return objects.read((tree / program.binary).read_bytes())


def stock_sizes(program: Program, tree: Path) -> dict[str, int]:
    usable = [each for each in STOCK if program.target != "wasm" or each[0] == "clang"]
    return {" ".join(each): built(program, tree, program.build(*each)).size for each in usable}


def tuned(program: Program, tree: Path, compiler: str, evals: int, budget: str) -> dict[str, Any]:
    """Deploy, and require that the user's own build then gives the reported size and passes its tests."""
    out, level = tree.with_name(compiler), BASELINES[compiler]
    shutil.rmtree(out, ignore_errors=True)
    fresh(program, tree)
    options = {"build": program.build(compiler, level), "binary": program.binary, "check": program.check}
    options |= {"evals": str(evals), "budget": budget, "out": str(out)}
    began = time.monotonic()
    words = ["supersonic", "deploy", "llvm", str(tree), "--json", *(f"--{key}={each}" for key, each in options.items())]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as deploy:
        megabytes = os.wait4(deploy.pid, 0)[2].ru_maxrss / 1024  # That of the largest process.
    (result,) = json.loads((out / "result.json").read_text())["programs"]
    seconds, launcher = time.monotonic() - began, out / result["artifacts"]["launcher"]
    script = f"{program.build(compiler, level, str(launcher))} && {program.check}"
    recipes = str(out / result["artifacts"]["recipes"])
    again = built(program, tree, script, SUPERSONIC_RECIPES=recipes, SUPERSONIC_STRICT="1")
    if again.size != result["value"]:
        raise SystemExit(f"{program.name} was reported at {result['value']} bytes, and its build gives {again.size}")
    code = result["figures"].get("code before", 1) / result["figures"].get("code after", 1)
    found = {"before": result["baseline"]["value"], "after": result["value"], "check": result["check"]}
    found |= {"evaluations": result["evaluations"], "curve": result["curve"]}
    return found | {"code": code, "seconds": seconds, "megabytes": megabytes}


def by_prior(program: Program, tree: Path, compiler: str, evals: int) -> Sequence[tuple[int, float]]:
    """Return the progress of the control's search. Nothing is exported."""
    fresh(program, tree)
    options = {"build": program.build(compiler, BASELINES[compiler]), "binary": program.binary}
    with Evaluator(task_spec("llvm", options), logged=False) as evaluator:
        (found,) = find([str(tree)], evaluator.description.suffixes)
        return search(evaluator, evaluator.open(found), "prior", evals).problem.curve


def main(
    out: Path,
    target: Target = "x86-64",
    compiler: Literal["clang", "gcc"] = "clang",
    evals: int = 40,
    budget: str = "4m",
    programs: str = "",
) -> None:
    def row(program: Program) -> list[object]:
        folder = out.absolute() / target / program.name
        tree, searched = folder / "tree", []
        own = kept(folder / f"{compiler}.json", tuned, program, tree, compiler, evals, budget)
        if has_control:
            prior = kept(folder / "clang-prior.json", by_prior, program, tree, compiler, own["evaluations"])
            searched = [best_after(n, each) for n in (EARLY, own["evaluations"]) for each in (own["curve"], prior)]
        stock = kept(folder / "stock.json", stock_sizes, program, tree)
        best = min(stock, key=stock.get)
        ratios = own["before"] / own["after"], own["code"], *searched, stock[best] / own["after"]
        rest = f"`{best}`", own["check"], own["evaluations"], round(own["seconds"]), round(own["megabytes"])
        return [program.name, f"{own['before']:,}", f"{own['after']:,}", *ratios, *rest]

    has_control = (target, compiler) == ("x86-64", "clang")
    controls = f"client at {EARLY}", f"`prior` at {EARLY}", "client at the end", "`prior` at the end"
    headings = "ratio", "code alone", *(controls if has_control else ()), "over the best stock build", "which is"
    table = Table("program", "bytes", "after", *headings, "check", "evaluations", "seconds", "MB")
    with ThreadPoolExecutor(2) as pool:
        for cells in pool.map(row, (each for each in of_target(target) if each.name in (programs or each.name))):
            table.add(*cells)
    table.add_geomeans()
    print(table)


if __name__ == "__main__":
    command.run(main)
