"""Third-party programs, built by their own build systems with LTO, and measured as linked files.

    python -m AE.benchmarks.linked OUT [--target x86-64|cortex-m|risc-v|wasm] [--compiler clang|gcc]
        [--evals 40] [--budget 4m] [--programs NAME,...]

Each is deployed, then built again through the exported launcher, tested, and compared with the stock builds.
On x86-64, `prior` then searches with as many evaluations. Two programs run at a time, and finished rows are kept.

It needs Debian 12 with its packages cmake, meson, qemu-system-arm, qemu-system-misc, gcc-riscv64-unknown-elf,
gcc-arm-none-eabi, picolibc-arm-none-eabi, picolibc-riscv64-unknown-elf, wasi-libc and libclang-rt-14-dev-wasm32, and
Node 20.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from AE.benchmarks import programs
from AE.benchmarks.programs import Program
from AE.benchmarks.tables import kept, row
from supersonic.deploy.optimise import explore
from supersonic.deploy.preparing import prepare
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.policy_definition.programs import find
from supersonic.protocol.connection import task_spec
from supersonic.storage.request import MethodChoice
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object

BASELINES = {"clang": "-Oz -flto", "gcc": "-Os -flto"}
STOCK = (("clang", "-Oz -flto"), ("clang", "-Oz"), ("gcc", "-Os -flto"), ("gcc", "-Oz -flto"), ("gcc", "-Oz"))
EARLY = 4
"""The client and `prior` are compared after this many evaluations too."""

Curve = Sequence[tuple[int, float]]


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
    command = [
        "supersonic",
        "deploy",
        "llvm",
        str(tree),
        "--json",
        *(f"--{key}={each}" for key, each in options.items()),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as deploy:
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


def by_prior(program: Program, tree: Path, compiler: str, evals: int) -> Curve:
    """Return the progress of the control's search. Nothing is exported."""
    fresh(program, tree)
    options = {"build": program.build(compiler, BASELINES[compiler]), "binary": program.binary}
    with Evaluator(task_spec("llvm", options), logged=False) as evaluator:
        prior = prepare(evaluator, MethodChoice(method="prior"), Components.of([]))
        (found,) = find([str(tree)], evaluator.description.suffixes)
        return explore(evaluator, evaluator.open(found), prior.action_set, prior.method, Budget(evals), 0).curve


def best_after(evaluations: int, curve: Curve) -> float:
    return max([1, *(ratio for spent, ratio in curve if spent <= evaluations)])


def _has_control(options: argparse.Namespace) -> bool:
    return (options.target, options.compiler) == ("x86-64", "clang")


def measure(options: argparse.Namespace, program: Program) -> tuple[list[str], list[float], list[str]]:
    folder = options.out.absolute() / program.target / program.name
    folder.mkdir(parents=True, exist_ok=True)
    tree, compiler = folder / "tree", options.compiler
    own = kept(folder / f"{compiler}.json", lambda: tuned(program, tree, compiler, options.evals, options.budget))
    searched = []
    if _has_control(options):
        prior = kept(folder / "clang-prior.json", lambda: by_prior(program, tree, compiler, own["evaluations"]))
        searched = [best_after(spent, each) for spent in (EARLY, own["evaluations"]) for each in (own["curve"], prior)]
    stock = kept(folder / "stock.json", lambda: stock_sizes(program, tree))
    best = min(stock, key=stock.get)
    ratios = [own["before"] / own["after"], own["code"], *searched, stock[best] / own["after"]]
    sizes = [program.name, f"{own['before']:,}", f"{own['after']:,}"]
    rest = [f"`{best}`", own["check"], str(own["evaluations"]), f"{own['seconds']:.0f}", f"{own['megabytes']:.0f}"]
    return sizes, ratios, rest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--target", choices=programs.TARGETS, default="x86-64")
    parser.add_argument("--compiler", choices=BASELINES, default="clang")
    parser.add_argument("--evals", type=int, default=40)
    parser.add_argument("--budget", default="4m")
    parser.add_argument("--programs", default="")
    options = parser.parse_args()
    chosen = [each for each in programs.of_target(options.target) if each.name in (options.programs or each.name)]
    searched = f"client at {EARLY}", f"`prior` at {EARLY}", "client at the end", "`prior` at the end"
    ratios = "ratio", "code alone", *(searched if _has_control(options) else ()), "over the best stock build"
    row("program", "bytes", "after", *ratios, "which is", "check", "evaluations", "seconds", "MB", heading=True)
    table = []
    with ThreadPoolExecutor(2) as pool:
        for sizes, found, rest in pool.map(functools.partial(measure, options), chosen):
            row(*sizes, *(f"{each:.3f}" for each in found), *rest)
            table.append(found)
    row("geomean", "", "", *(f"{statistics.geometric_mean(each):.3f}" for each in zip(*table, strict=True)), *[""] * 5)


if __name__ == "__main__":
    main()
