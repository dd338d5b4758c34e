"""One stage of one case study, small enough to watch in a notebook."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from supersonic.commands import deploy, search, tune
from supersonic.environment.evaluator import Evaluator
from supersonic.policy_definition.policy_define import SuperOptimizer
from supersonic.protocol import BadInput, Description, Program, SuperSonicError
from supersonic.protocol.connection import TaskSpec
from supersonic.protocol.errors import choose
from supersonic.report import tables, wording
from supersonic.search import leaderboard
from supersonic.search.tuning import Tuning
from supersonic.storage.files import read_json
from supersonic.storage.result import ProgramResult, Result
from supersonic.storage.run import FORMAT

FOLDER = Path("runs", "demo_run")
MODES = ("policy", "config", "deploy")
SPACE = ("Features", "Actionhistory", "Word2vec"), ("relative_measure", "tanh", "func"), ("PPO", "DQN", "QLearning")
STEPS = 1500
NAMED_PROGRAMS = "supersonic.named_programs"
"""The group of entry points that gives a task its `NamedPrograms`."""


class NamedPrograms(Protocol):
    """Files that go by a name and are not among a task's benchmarks, as the classics of the code-size case do."""

    def resolve(self, name: str, description: Description) -> Program | None:
        """Return the program of that name, or `None` to let the name mean a path or one of the task's benchmarks."""

    def options(self, program: Program) -> Mapping[str, str]:
        """The task's options for a deploy on it."""

    def is_stand_in(self, program: Program) -> bool:
        """Whether it only resembles the program that is known by its name."""


@dataclass(frozen=True)
class Case:
    task: str
    benchmark: str
    least: int
    """The evaluations of a deploy of one iteration, and of a trial on each program."""
    more: int
    """The evaluations that each further iteration adds to a deploy."""
    survey: int
    validation: int
    training: Mapping[str, Any] = field(default_factory=dict)
    """The task's options in a search."""


CASES = {
    "case_1": Case("halide", "unsharp", 4, 2, 20, 1, {"baseline_seconds": 5, "compile_seconds": 10}),
    "case_2": Case("tvm", "conv-3x3", 4, 3, 60, 2),
    "case_3": Case("llvm", "hoedown/html.c", 10, 5, 800, 3),
    "case_4": Case("stoke", "p25", 6, 4, 120, 3),
}


@dataclass(frozen=True)
class Demo:
    """What a stage made, and what its client then did on the benchmark."""

    mode: str
    folder: Path
    """The folder of the deploy, with the artifacts and report.html."""
    result: Result = field(repr=False)
    search: leaderboard.Leaderboard | None = field(default=None, repr=False)
    tuning: Tuning | None = field(default=None, repr=False)

    @property
    def speedup(self) -> float:
        """How many times faster, or smaller, than the baseline."""
        return self.result.geomean or 1.0

    def _repr_html_(self) -> str:
        rows = [("program", "baseline", f"before, {self.result.metric}", "after", _title(self.result), "check")]
        for each in self.result.programs:
            if each.baseline and each.value and each.check:
                before, after = wording.figure(each.baseline.value), wording.figure(each.value)
                gain = _gain(self.result, each)
                rows.append((each.name, each.baseline.name, before, after, gain, each.check))
        caption = f"{self.result.task}, {self.mode}: the artifacts and report.html are in {self.folder}"
        return wording.html_table(caption, rows[0], rows[1:])


def demo_run(
    mode: str = "deploy",
    iterations: int = 10,
    case_study: str = "case_4",
    benchmark: str | os.PathLike[str] | None = None,
) -> Demo:
    """Run one stage, and then show what the client does on a benchmark or a file of yours.

    `mode` is `policy` (search so many more combinations), `config` (tune for so many more trials) or `deploy` (with
    evaluations in proportion). The cases are `case_1` to `case_4`: Halide, TVM, code size and superoptimisation.
    Each call carries on from the case's last search in runs/demo_run. Without one, `deploy` uses the shipped client.
    """
    mode, name = choose("mode", str(mode), MODES), choose("case study", str(case_study), CASES)
    if not isinstance(iterations, int) or iterations < 1:
        raise BadInput(f"iterations must be a whole number, at least 1, not {iterations!r}")
    case, home = CASES[name], FOLDER / name
    program, task_options = _resolve(case.task, os.fspath(benchmark or case.benchmark))
    last = _last_search(home)
    board = tuning = None
    if mode == "policy" or (mode == "config" and not last):
        # The store answers for the survey and the trials that an earlier call has made.
        earlier = read_json(last / "run.json", "run", FORMAT)["effort"]["trials"] if last else 0
        last = _unused(home, "search")
        sizes = {"survey": case.survey, "validation": case.validation, "steps": STEPS, "evals": case.least}
        options: dict[str, Any] = {
            "trials": earlier + (iterations if mode == "policy" else 1),
            **sizes,
            **case.training,
        }
        board = search.search(case.task, out=last, policy=SuperOptimizer(*SPACE, folds=2), progress=False, **options)
        tables.leaderboard(board.to_json())
    if mode == "config" and last:
        tuning = tune.tune(last, trials=iterations, progress=False)
        tables.tuning(tuning.to_json())
    out, evals = _unused(home, "deploy"), case.least + (case.more * (iterations - 1) if mode == "deploy" else 0)
    result = deploy.deploy(case.task, program, out=out, client=last, evals=evals, progress=False, **task_options)
    if result.geomean is None:
        failed = {each.name: each.error for each in result.programs} | dict(result.skipped)
        raise SuperSonicError("; ".join(f"{name} has no result: {reason}" for name, reason in failed.items()))
    _announce(result)
    return Demo(mode, out, result, board, tuning)


def _resolve(task: str, name: str) -> tuple[str, dict[str, Any]]:
    """Return what to deploy on, and the task's options for it. A wrong name is refused now, and not after a search."""
    with Evaluator(TaskSpec(task)) as evaluator:
        description = evaluator.description
    for entry in entry_points(group=NAMED_PROGRAMS, name=task):
        named: NamedPrograms = entry.load()
        if program := named.resolve(name, description):
            if named.is_stand_in(program):
                print(f"{name} is a stand-in: a small program of the same kind, written for this project.")
            return program.path, dict(named.options(program))
    deploy.test_programs(description, [name])
    return name, {}


def _title(result: Result) -> str:
    return "saved" if result.metric == "bytes" else "speed-up"


def _gain(result: Result, each: ProgramResult) -> str:
    if result.metric == "bytes" and each.baseline and each.value:
        saved = each.baseline.value - each.value
        return f"{saved:,.0f} bytes ({saved / each.baseline.value:.1%})"
    return wording.ratio(each.ratio, each.interval)


def _announce(result: Result) -> None:
    print(wording.who(result.to_json()))
    for each in result.programs:
        if not (each.baseline and each.value):
            print(f"{each.name} failed: {each.error}")
            continue
        print(f"{each.name}, after {each.evaluations} evaluations")
        print(f"  baseline: {wording.figure(each.baseline.value)} {result.metric} ({each.baseline.name})")
        print(f"  result:   {wording.figure(each.value)} {result.metric} ({each.check})")
        print(f"  {_title(result) + ':':9} {_gain(result, each)}")
        if each.note:
            print(f"  note:     {each.note}")


def _numbered(home: Path, stage: str) -> dict[int, Path]:
    found = {each.name.removeprefix(f"{stage}-"): each for each in home.glob(f"{stage}-*")}
    return {int(number): each for number, each in found.items() if number.isdecimal()}


def _last_search(home: Path) -> Path | None:
    finished = {
        number: each for number, each in _numbered(home, "search").items() if (each / leaderboard.FILE).exists()
    }
    return finished[max(finished)] if finished else None


def _unused(home: Path, stage: str) -> Path:
    return home / f"{stage}-{max(_numbered(home, stage), default=0) + 1}"
