"""The programs of the benchmark `linked`, built with `SUPERSONIC_AUTO=size` and no search, and then tested.

`prior` is the same pipeline with LLVM's own inliner in place of the policy. The cost is the processor time of the build
through `supersonic-cc` over that of the plain one, without the configuration. Finished rows are kept.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from AE.benchmarks.linked.builds import Program, Target, of_target, shell
from AE.harness import command
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from supersonic_tasks.llvm.owned.plan import BY_LLVM, OwnedPlan

LEVEL = "-Oz -flto"


def measured(program: Program, tree: Path, with_prior: bool) -> dict[str, float]:
    """The plain build and ours share one configuration, in which the launcher is a script that is then rewritten."""
    launcher, configured = tree.with_name("supersonic-cc"), tree.with_name("configured")
    exports, configure, build = program.steps("clang", LEVEL, str(launcher))
    program.fresh(tree)
    launcher.unlink(missing_ok=True)
    launcher.write_text('#!/bin/sh\nexec "$@"\n')
    launcher.chmod(0o755)
    shell(f"{exports} && {configure} && rm -rf {configured} && cp -a . {configured}", tree)
    plain_seconds, before = shell(f"{exports} && {build}", tree), program.file_in(tree)
    shell(f"find . -mindepth 1 -delete && cp -a {configured}/. .", tree)
    launcher.write_text('#!/bin/sh\nexec supersonic-cc "$@"\n')
    seconds, after = (
        shell(f"{exports} && {build}", tree, SUPERSONIC_AUTO="size", SUPERSONIC_STRICT="1"),
        program.file_in(tree),
    )
    shell(f"{exports} && {program.check}", tree)
    if program.file_in(tree).content != after.content:
        raise SystemExit(f"the tests of {program.name} built it again, and so did not test ours")
    found = {"before": before.size, "after": after.size, "code": before.code_size / after.code_size}
    if with_prior:
        (binary := (tree / program.binary).resolve()).unlink()
        control = {binary.name: Recipe("-Oz", OwnedPlan(inliner=BY_LLVM).lines())}
        (recipes := tree.with_name("prior.json")).write_text(Recipes(program.llvm, {}, control).text())
        shell(f"{exports} && {build}", tree, SUPERSONIC_RECIPES=str(recipes))
        found["prior"] = program.file_in(tree).size
    return found | {"cost": seconds / plain_seconds}


def main(out: Path, target: Target = "x86-64", llvm: str = f"{toolchain.PINNED},19.1.7", programs: str = "") -> None:
    def row(program: Program) -> dict[str, float]:
        folder = out.absolute() / target / program.name / program.llvm
        return dict(kept(folder / "switched-on.json", measured, program, folder / "tree", program.llvm == versions[0]))

    versions = llvm.split(",")
    with ThreadPoolExecutor(2) as pool:
        rows = [list(pool.map(row, of_target(target, each, programs))) for each in versions]
    others = (f"ratio, LLVM {each.partition('.')[0]}" for each in versions[1:])
    table = Table("program", "bytes", "after", "ratio", "`prior`", "code alone", "cost", *others)
    for program, own, *rest in zip(of_target(target, "", programs), *rows, strict=True):
        ratios = own["before"] / own["after"], own["before"] / own["prior"], own["code"], own["cost"]
        table.add(
            program.name,
            f"{own['before']:,}",
            f"{own['after']:,}",
            *ratios,
            *(each["before"] / each["after"] for each in rest),
        )
    table.add_geomeans()
    print(table)


if __name__ == "__main__":
    command.run(main)
