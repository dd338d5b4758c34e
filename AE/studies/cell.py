"""One method on one program with one seed. It has a service and an empty store of its own, so its clock is true."""

import functools
import math
import statistics
import tempfile
from dataclasses import dataclass, replace
from importlib import import_module, metadata
from pathlib import Path

from AE import classics
from AE.harness.search import search
from AE.peers import engine
from AE.peers.encodings import ENCODINGS
from AE.storage import machine
from AE.storage.records import Record
from AE.studies import ablations, start_scale
from AE.studies.catalogue import ABLATIONS, AUTOSCHEDULERS, Study
from supersonic.deploy import optimise, preparing
from supersonic.deploy.methods import Method
from supersonic.deploy.preparing import PreparedMethod
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.learning.components import Components
from supersonic.protocol import BadInput, Program
from supersonic.protocol.connection import TaskSpec
from supersonic.storage import provenance
from supersonic.storage.request import MethodChoice
from supersonic_tasks.stoke.engine.settings import SETTINGS

PACKAGES = {"OpenTuner": ("opentuner",), "Nevergrad": ("nevergrad",), "MetaSchedule": ("apache-tvm", "xgboost-cpu")}


@dataclass(frozen=True)
class Cell:
    study: Study
    program: Program
    method: str
    seed: int
    client: Path | None
    """In place of the task's shipped one."""

    @property
    def budget(self) -> list[float | None]:
        return [each if math.isfinite(each) else None for each in (self.study.evaluations, self.study.seconds)]

    @property
    def options(self) -> dict[str, str]:
        return {**self.study.options, **classics.options(self.program)}

    def own_method(self, evaluator: Evaluator) -> PreparedMethod | None:
        """Prepare the method, if it is one of the product's own and not a peer."""
        name = "client" if self.method in ABLATIONS else self.method
        if name not in preparing.METHODS:
            return None
        asked = MethodChoice(method=name, client={"folder": self.client} if self.client else None, seed=self.seed)
        return preparing.prepare(evaluator, asked, Components.of([ablations.none]))

    def run(self) -> Record:
        spec = TaskSpec(self.study.task, self.options)
        with tempfile.TemporaryDirectory() as scratch, Evaluator(spec, Path(scratch)) as evaluator:
            subject, own = evaluator.open(self.program), self.own_method(evaluator)
            # Programs are compared by content, so that a copy under another name is found too.
            if own and not subject.digests.isdisjoint(own.training):
                seen = self.program.name
                raise BadInput(f"the client was trained or selected on {seen}, so it cannot be tested on it")
            method, actions = (own.method, own.action_set) if own else (self.peer(subject, evaluator), None)
            done = search(evaluator, subject, method, self.study.evaluations, self.study.seconds, self.seed, actions)
            problem, times = done.problem, done.times
            found, paired = optimise.found_by(problem), self.study.task == "tvm" and not subject.opened.parts
            if paired:  # The method's best counts, whether or not it beats ONNX Runtime.
                found = replace(found, finalists=found.finalists[:1] or subject.opened.starts[:1])
            export = functools.partial(optimise.export, evaluator, subject, out=Path(scratch), folder="out")
            result, chosen = export(found)
            again = replace(found, finalists=[chosen] if chosen else [])
            repeats = [export(again)[0] for _ in range(self.study.timings - 1)]
            ratio = statistics.geometric_mean(each.ratio or 1 for each in (result, *repeats))
            if self.method in AUTOSCHEDULERS:
                if self.method not in result.figures:
                    raise BadInput(f"{self.method} gives no correct schedule of {self.program.name}")
                ratio = 1 / result.figures[f"{self.method} ratio"]
            record = Record(
                program=self.program.name,
                method=self.method,
                seed=self.seed,
                stand_in=classics.is_stand_in(self.program),
                digest=subject.program.digest,
                client=client_hash(own),
                budget=self.budget,
                metric=evaluator.description.metric,
                baseline_name=subject.opened.baseline_name,
                baseline=subject.opened.baseline.value,
                evaluations=problem.evaluations,
                seconds=round(times[-1], 2),
                curve=[(at, round(times[at], 2), round(best, 5)) for at, best in problem.curve],
                ratio=round(ratio, 5),
                interval=result.interval and [round(each, 4) for each in result.interval],
                check=result.check or "",
                note=result.note,
                figures={name: round(each, 4) for name, each in result.figures.items()},
                provenance=provenance.provenance(evaluator.description, **self._facts()),
            )
            if paired:
                best = subject.opened.starts[0] if result.refused else found.finalists[0]
                return start_scale.over_the_start(record, evaluator, subject, best, times[1:])
            return record

    def peer(self, subject: Subject, evaluator: Evaluator) -> Method:
        """Whatever it imports or reads, it does here, before its clock starts."""
        if self.method in AUTOSCHEDULERS:  # Every export times them.
            return Method(lambda problem, rng: None)
        if self.method in ("round-robin", *SETTINGS):
            return engine.fixed([self.method] if self.method in SETTINGS else list(SETTINGS))
        peer = import_module(f"AE.peers.{self.method.lower()}")
        if self.method == "MetaSchedule":
            return peer.method(subject, self.study.options)
        return peer.method(ENCODINGS[self.study.task](subject, evaluator))

    def _facts(self) -> dict[str, object]:
        packages = {name: metadata.version(name) for name in PACKAGES.get(self.method, ())}
        return {**machine.facts(), "git": provenance.origin({})["git"], "options": self.options, "packages": packages}


def client_hash(own: PreparedMethod | None) -> str:
    return own.client["sha256"][:16] if own and own.client else ""
