"""Deploys on all the programs of a run. Each is recorded as it ends, and is not searched again on a resume."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace

import numpy as np

from supersonic.deploy import artifacts, optimise, parts
from supersonic.deploy.context import CommandContext, threads
from supersonic.deploy.methods import Method
from supersonic.deploy.monitor import Monitor
from supersonic.deploy.preparing import PreparedMethod
from supersonic.environment.evaluator import Subject
from supersonic.environment.problem import Budget, BudgetSpent, RealProblem
from supersonic.protocol import Candidate, NothingToTune, Program, SuperSonicError
from supersonic.storage.files import digest, write_json
from supersonic.storage.provenance import provenance
from supersonic.storage.result import FILE, Baseline, ProgramResult, Result, Total
from supersonic.storage.run import Run

GRACE_SECONDS = 5
"""After Ctrl-C, the programs under way have this long to export their best so far."""

Outcome = tuple[ProgramResult, Candidate | None]
"""A program's result, and the candidate that was exported, unless that is the baseline."""


@dataclass(frozen=True)
class SearchLimits:
    """What each program's search gets. Either limit may be infinite."""

    evals: float
    seconds: float
    seed: int


class Batch:
    def __init__(self, run: Run, context: CommandContext, method: PreparedMethod, limits: SearchLimits) -> None:
        self._run, self._context, self._evaluator = run, context, context.evaluator
        self._method, self._limits = method, limits
        self._counts_evals = 0 < limits.evals < math.inf
        self._work = limits.evals if self._counts_evals else 1  # What one program adds to the progress.
        self._ended: list[ProgramResult] = []
        self._busy: set[str] = set()
        self._searches: dict[str, RealProblem] = {}  # Those under way, by their folders.
        self._collections: dict[str, Subject] = {}  # By their folders.
        self._skipped: dict[str, str] = {}
        self._notes: dict[str, str] = {}
        self._artifacts: dict[str, str] = {}
        self._totals: list[Total] = []

    def deploy(self, programs: Sequence[Program]) -> Result:
        """Optimise the programs side by side, and then each collection's parts. Write result.json, even on Ctrl-C."""
        self._monitor = Monitor(self._run, self._context, "deploy", len(programs) * self._work)
        self._alone = len(programs) == 1
        with self._monitor, threads(self._context.jobs) as pool:
            try:
                folders = artifacts.folders(self._run, "", [each.name for each in programs])
                outcomes = pool.map(self._deploy_program, programs, folders, itertools.repeat(self._limits.seconds))
                results = [result for result, _ in filter(None, outcomes)]
                for folder in filter(self._collections.__contains__, folders):
                    results += self._deploy_collection(self._collections[folder], folder if programs[1:] else "", pool)
            except KeyboardInterrupt:
                self._halt(pool)
                self._write_result(sorted(self._ended, key=lambda each: each.name), interrupted=True)
                raise
        return self._write_result(results)

    def _deploy_program(self, program: Program, folder: str, seconds: float) -> Outcome | None:
        """Return nothing for a program that is skipped, or for a collection, which waits until all jobs are free."""
        began, name, outcome = time.time(), program.part or program.name, None
        self._busy.add(folder)
        try:
            subject = self._evaluator.open(program)
            if subject.opened.collection:
                self._collections[folder] = subject
            elif outcome := self._recorded(subject, folder):
                self._monitor.advance(self._work, earlier=True)
            else:
                # A part's share of the time may be too short even for its start, which it is still allowed.
                budget = Budget(self._limits.evals, self._deadline(subject, began, seconds), 1 if program.part else 0)
                outcome = self._optimise(subject, folder, budget, began)
        except NothingToTune as error:
            self._skipped[name] = str(error)
        except (SuperSonicError, OSError, BudgetSpent) as error:
            outcome = ProgramResult(name, error=str(error) or "interrupted"), None
        if outcome:
            self._ended.append(outcome[0])
        self._searches.pop(folder, None)
        self._busy.remove(folder)
        return outcome

    def _deadline(self, subject: Subject, began: float, seconds: float) -> float:
        """Return when a search must end. If the task has estimates, say them, and count the whole cost."""
        opened, evals = subject.opened, self._limits.evals
        if not opened.export_seconds:
            return began + seconds
        began = self._context.began if self._alone and not subject.program.part else began
        deadline, now = began + seconds - opened.export_seconds - opened.evaluation_seconds, time.time()
        left = min(opened.evaluation_seconds * (evals + 1), max(deadline - now, 0) + opened.evaluation_seconds)
        self._context.progress.say(
            f"{subject.program.part or subject.program.name}: expect about {left + opened.export_seconds:.0f} s more: "
            f"{opened.evaluation_seconds:.1f} s an evaluation, and {opened.export_seconds:.0f} s to build and check"
        )
        return deadline

    def _optimise(self, subject: Subject, folder: str, budget: Budget, began: float) -> Outcome:
        evaluator, method, counted = self._evaluator, self._method, 0

        def count() -> None:
            nonlocal counted
            amount = 1 if self._counts_evals and counted < self._work else 0
            counted += amount
            self._monitor.advance(amount)
            if subject.opened.evaluation_seconds and (problem := self._searches.get(folder)):
                so_far = f"evaluation {problem.evaluations}, and the best ratio before it is {problem.best:.4f}"
                self._context.progress.note(f"{subject.program.part or subject.program.name}: {so_far}")

        def watched(problem: RealProblem, rng: np.random.Generator) -> None:
            if problem.subject is subject:
                self._searches[folder] = problem
            method.method.search(problem, rng)

        def search(own: Subject, share: Budget) -> RealProblem:
            return optimise.explore(evaluator, own, method.action_set, Method(watched), share, self._limits.seed, count)

        if subject.opened.parts:
            found = parts.explore(evaluator, subject, method.action_set, budget, search)
        else:
            found = optimise.found_by(search(subject, budget))
        complete = not evaluator.halted
        result, chosen = optimise.export(evaluator, subject, found, self._run.folder, folder)
        seen = not subject.digests.isdisjoint(method.training)
        result = replace(result, seen=seen, seconds=round(time.time() - began, 3))
        if complete:
            record = {"result": result.to_json(), "chosen": chosen and asdict(chosen)}
            self._run.journal.add_result(folder, result.ratio or 1, record | {"stamp": self._stamp(subject, result)})
            self._monitor.advance(self._work - counted)
        return result, chosen

    def _deploy_collection(self, whole: Subject, folder: str, pool: Executor) -> list[ProgramResult]:
        """Deploy on each part, and export them together. The task may then refuse some, or say that it tested them."""
        evaluator, programs, out = self._evaluator, whole.parts(), self._run.folder
        self._skipped |= whole.opened.skipped
        self._monitor.total += (len(programs) - 1) * self._work
        folders = artifacts.folders(self._run, folder, [each.part for each in programs])
        seconds = parts.seconds_for_each(whole, self._limits.seconds, self._context.jobs)
        outcomes = list(pool.map(self._deploy_program, programs, folders, seconds))
        chosen = {each.part: outcome and outcome[1] for each, outcome in zip(programs, outcomes, strict=True)}
        plans = {name: candidate.plan if candidate else None for name, candidate in chosen.items()}
        exported = evaluator.connection.export(whole.program, parts.whole_candidate(plans))
        if not exported.measurement.ok:
            raise SuperSonicError(f"{whole.program.name} cannot be exported: {exported.measurement.message}")
        results = []
        for program, own_folder, outcome in zip(programs, folders, outcomes, strict=True):
            if not outcome:
                continue
            result = outcome[0]
            if refusal := exported.refused.get(program.part):
                nothing = optimise.Found((), result.evaluations, result.curve)
                kept, _ = optimise.export(evaluator, evaluator.open(program), nothing, out, own_folder)
                note = optimise.join_notes([refusal, kept.note])
                result = replace(kept, note=note, seen=result.seen, seconds=result.seconds, refused=("wrong-output",))
            elif chosen[program.part] and program.part in exported.tested:
                # The part's own export noted why it was unchecked, and that no longer holds.
                result = replace(result, check=exported.check, note=evaluator.open(program).opened.baseline.message)
            results.append(result)
        if note := optimise.join_notes([exported.measurement.message, whole.opened.baseline.message]):
            self._notes[whole.program.name] = note
        for name, path in artifacts.write(exported.artifacts, out, folder).items():
            self._artifacts[f"{folder} {name}".strip()] = path
        results.sort(key=lambda each: each.name)
        before, after = (optimise.int_if_whole(each.value) for each in (whole.opened.baseline, exported.measurement))
        baseline, ratio = Baseline(whole.opened.baseline_name, before), evaluator.description.ratio(before, after)
        names = tuple(each.name for each in results)
        self._totals.append(Total(whole.program.name, baseline, after, ratio, names, exported.changes))
        return results

    def _recorded(self, subject: Subject, folder: str) -> Outcome | None:
        """Return what an earlier command found for the program, if its stamp still holds."""
        if not (record := self._run.journal.result(folder)):
            return None
        result = ProgramResult.from_json(record["result"])
        chosen = Candidate(record["chosen"]["plan"]) if record["chosen"] else None
        return (result, chosen) if record["stamp"] == self._stamp(subject, result) else None

    def _stamp(self, subject: Subject, result: ProgramResult) -> list[str]:
        """Identify what a result depends on: the program, the client, the artifacts and the task's version."""
        tops = [self._run.folder / each for each in result.artifacts.values()]
        files = sorted({file for top in tops for file in (top, *top.rglob("*")) if file.is_file()})
        client = (self._method.client or {}).get("sha256", "")
        description = self._evaluator.description
        task = [*sorted(description.withdrawn), *description.fingerprints]
        return [subject.program.digest, client, *(digest(each.read_bytes()) for each in files), *task]

    def _halt(self, pool: Executor) -> None:
        self._evaluator.halted = True
        pool.shutdown(wait=False, cancel_futures=True)
        end = time.monotonic() + GRACE_SECONDS
        while self._busy and time.monotonic() < end:
            time.sleep(0.02)
        for folder, problem in list(self._searches.items()):
            with contextlib.suppress(SuperSonicError, OSError):
                self._ended += optimise.provisional(self._evaluator, problem, self._run.folder, folder)

    def _write_result(self, results: Iterable[ProgramResult], interrupted: bool = False) -> Result:
        description, limits = self._evaluator.description, self._limits
        facts = provenance(
            description,
            options=dict(self._evaluator.connection.spec.settings),
            actions=self._method.action_set.name,
            evals=limits.evals if math.isfinite(limits.evals) else None,
            seconds=limits.seconds if math.isfinite(limits.seconds) else None,
            seed=limits.seed,
            jobs=self._context.jobs,
        )
        result = Result(
            task=description.name,
            method=self._method.name,
            metric=description.metric,
            programs=tuple(results),
            client=self._method.client,
            provenance=facts,
            artifacts=self._artifacts,
            skipped=dict(sorted(self._skipped.items())),
            interrupted=interrupted,
            usage=description.usage,
            notes=self._notes,
            totals=tuple(self._totals),
        )
        write_json(self._run.folder / FILE, result.to_json())
        return result
