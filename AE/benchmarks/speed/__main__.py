"""Real programs, built by their own build systems, and tuned for speed by the flags task.

Every figure is timed here, on builds that are made in another folder with the exported flags. The plain build with PGO
and LTO is made without SuperSonic. OpenTuner gets the actions of the client's first start, and keeps its LTO and its
profile throughout. Both have the same evaluations and minutes. Finished searches are kept.

It needs Debian 12 with its packages cmake and tcl.
"""

import shutil
import statistics
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from AE.benchmarks.linked.builds import shell
from AE.benchmarks.speed import inputs
from AE.harness import command, debian
from AE.harness.deploys import cold_store
from AE.harness.search import search
from AE.harness.timing import seconds_of
from AE.peers import encodings, opentuner
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.deploy import artifacts, optimise
from supersonic.deploy.preparing import prepare
from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.learning.components import Components
from supersonic.protocol import Candidate, Program
from supersonic.protocol.connection import task_spec
from supersonic.storage.files import digest
from supersonic.storage.request import MethodChoice
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.timing import estimates, paired

TABLE = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
EARLY, ROUNDS, MINUTES = 10, 25, 15
PLAIN = "-O3 -flto=auto"


@dataclass(frozen=True)
class Case:
    """One program, with the folder that holds its trees and results."""

    name: str
    folder: Path
    cc: str = "gcc"

    def fresh(self, title: str) -> Path:
        entry, source, tree = TABLE[self.name], self.folder / "source", self.folder / title
        if not (source / "inputs").exists():
            shutil.rmtree(source, ignore_errors=True)
            shutil.copytree(debian.upstream_source(entry["package"]) / entry.get("folder", ""), source, symlinks=True)
            shell(entry.get("prepare", "true"), source)
            inputs.write(source / "inputs")
        shutil.rmtree(tree, ignore_errors=True)
        return shutil.copytree(source, tree, symlinks=True)

    def built(self, title: str, flags: str) -> Path:
        shell(TABLE[self.name]["build"].replace("{flags}", flags), tree := self.fresh(title), CC=self.cc)
        return tree

    def plain(self) -> Path:
        """Build with PGO and LTO as gcc's manual says."""
        shutil.rmtree(counts := self.folder / "counts", ignore_errors=True)
        tree = self.built("plain", f"{PLAIN} -fprofile-generate={counts}")
        shutil.rmtree(counts, ignore_errors=True)  # Those of the build's own programs.
        shell(TABLE[self.name]["runs"][0], tree)
        return self.built("plain", f"{PLAIN} -fprofile-use={counts} -Wno-missing-profile")

    def searched(self, method: Literal["client", "OpenTuner"], evals: int) -> dict[str, Any]:
        """Search, and return the flags that it found.

        For the client there are also those after its first evaluations, and those of it and `prior` with no search.
        """
        entry, tree, began = TABLE[self.name], self.fresh("tuned"), time.time()
        spec = task_spec("flags", {"build": entry["build"], "run": entry["runs"], "cc": self.cc})
        with cold_store(), Evaluator(spec) as evaluator:
            subject = evaluator.open(Program(self.name, str(tree)))
            client = prepare(evaluator, MethodChoice(method="client"), Components.of(()))
            by = client.method if method == "client" else opentuner.method(encodings.flags(subject, evaluator))
            opened = subject.opened
            deadline = began + 60 * MINUTES - opened.export_seconds - opened.evaluation_seconds
            problem = optimise.explore(evaluator, subject, client.action_set, by, Budget(evals, deadline), 0)
            reached = max((ratio for spent, ratio in problem.curve if method != "client" or spent <= EARLY), default=1)
            chosen = {
                "unchecked": [place.candidate for gain, place in problem.measured.values() if gain.ratio == reached]
            }
            found: dict[str, Any] = {}
            if method == "client":
                result, _ = optimise.export(evaluator, subject, optimise.found_by(problem), self.folder, "result")
                found = {"flags": _flags(self.folder, result.artifacts), "result": result.to_json()}
            found |= {"evaluations": problem.evaluations, "seconds": time.time() - began}
            if method == "client":
                control = search(evaluator, subject, "prior", 1).problem
                for title, each in ("unsearched", problem), ("prior", control):
                    chosen[title] = [candidate for candidate in each.proposals if candidate.plan not in each.failed]
            for title, candidates in chosen.items():
                found[title] = self._written(evaluator, subject.program, next(iter(candidates), Candidate("-O3")))
        return found

    def _written(self, evaluator: Evaluator, program: Program, candidate: Candidate) -> str:
        """Return a candidate's flags, without the checks of an export. Equal plans give equal flags."""
        out = self.folder / "unchecked" / digest(candidate.plan.encode())[:16]
        given = evaluator.connection.export(replace(program, out=str(out)), candidate, provisional=True).artifacts
        return _flags(out, artifacts.write(given, out, "."))

    def timed(self, flags: dict[str, str]) -> list[dict[str, float]]:
        """Build with each set of flags, run the tests on ours, and return each build's gain over -O3 on each input."""
        entry = TABLE[self.name]
        flags = {"O3": "-O3", **flags}
        trees = {each: self.built(f"timed-{at}", each) for at, each in enumerate(dict.fromkeys(flags.values()))}
        trees["plain"], gains = self.plain(), []
        for run in entry["runs"]:
            times = dict(
                zip(trees, estimates.undisturbed(_rounds(run, list(trees.values())), ROUNDS // 2), strict=True)
            )
            builds = (flags | {"plain": "plain"}).items()
            gains.append({title: estimates.typical_ratio(times["-O3"], times[each]) for title, each in builds})
            gains[-1]["ms"] = 1000 * statistics.median(times["-O3"])
        shell(entry.get("check", "true"), trees[flags["ours"]], CC=self.cc, LINK=flags["ours"])
        return gains


def _rounds(run: str, trees: Sequence[Path]) -> paired.Times:
    def timed(number: int) -> float:
        return seconds_of(run, shell=True, cwd=trees[number])

    with locks.alone():
        return paired.rounds_of(timed, len(trees), lambda times: len(times[0]) == ROUNDS)


def _flags(folder: Path, written: Any) -> str:
    return (folder / written["flags"]).read_text().strip()


def main(out: Path, evals: int = 30, programs: str = "") -> None:
    ratios = "PGO+LTO", "no search", "`prior`", "ours", "over PGO+LTO", "kept out: PGO+LTO", "kept out: ours"
    table = Table("program", *ratios, f"ours at {EARLY}", "OpenTuner", "evaluations, ours and its", "seconds")
    for name in programs.split(",") if programs else TABLE:
        case = Case(name, out.absolute() / name)
        ours, peer = (
            kept(case.folder / f"{each}.json", case.searched, each, evals) for each in ("client", "OpenTuner")
        )
        flags = {title: ours[title] for title in ("unsearched", "prior")}
        flags |= {"ours": ours["flags"], "early": ours["unchecked"], "peer": peer["unchecked"]}
        seen, other = kept(case.folder / "timed.json", case.timed, flags)
        gains = *(seen[each] for each in ("plain", "unsearched", "prior", "ours")), seen["ours"] / seen["plain"]
        spent = f"{ours['evaluations']}, {peer['evaluations']}", round(ours["seconds"])
        table.add(name, *gains, other["plain"], other["ours"], seen["early"], seen["peer"], *spent)
    table.add_geomeans()
    print(table)


if __name__ == "__main__":
    command.run(main)
