"""The `stoke` task minimises the cycles of loop-free functions, against the faster of gcc and clang at -O3."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from supersonic.protocol import (
    ActionSet,
    BadInput,
    Candidate,
    Choice,
    Description,
    Exported,
    Measurement,
    Observation,
    Opened,
    Option,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic.protocol.values import FOLDERS
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.common.options import count, words
from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import loader
from supersonic_tasks.stoke.benchmarks import catalogue
from supersonic_tasks.stoke.compile.compilers import Compilers
from supersonic_tasks.stoke.engine.binding import Engine
from supersonic_tasks.stoke.engine.settings import REBUILDS, SETTINGS
from supersonic_tasks.stoke.export.exporter import Exporter
from supersonic_tasks.stoke.loader import Loader
from supersonic_tasks.stoke.measure.native import Native
from supersonic_tasks.stoke.project import BASELINE, Project
from supersonic_tasks.stoke.search import features, rewrite_cache, sites, values
from supersonic_tasks.stoke.search.kernel import Kernel
from supersonic_tasks.stoke.search.plan import Plan, advance, improved
from supersonic_tasks.stoke.x86.march import require

WALK = 30
OBJECTIVES = ("both", "latency", "throughput")
ACTIONS = (*SETTINGS, *REBUILDS)
USAGE = """Include the header in place of the function, so that it is inlined: a call costs as much as the gain.
Or, where there is a patch, apply it in the sources' folder with `patch -p1`."""
CLIENT = Path(__file__).with_name("client")


class StokeTask(CachingTask[Kernel | Project]):
    """A task whose candidate is a paused search, and whose action says where and how its next chunk searches."""

    open_programs = 2500  # A kernel is small, and takes longer to load than a survey spends on it in one round.
    options = (
        Option("function", "The function to optimise. Default: a file's only one, or else every one that can be."),
        Option("def-in", "For assembly: the registers that hold inputs, as '{ %edi %rsi }'. Default: the arguments'."),
        Option("live-out", "For assembly: the registers that hold results. Default: '{ %rax }'."),
        Option("assume", "A precondition, in C, on the parameters or the --def-in registers: 'x != 0 && k < 32'."),
        Option("march", "x86-64, or x86-64-v2 to -v4: for the baseline and the result alike.", "x86-64-v3"),
        Option("objective", "`both`, which makes no timing worse, or `latency` or `throughput` alone.", "both"),
        Option("cflags", "The flags that you compile with, such as '-Iinclude -fcf-protection'."),
        Option("gcc", "The gcc to use. Default: the one on PATH, else one is installed."),
        Option("clang", "The clang to use. Default: a suitable one on PATH, else a pinned one is installed."),
        Option("proposals", "How many proposals make one evaluation.", "1000000"),
        Option("proof-seconds", "The solver's time for a rewrite. One that it cannot prove is refused.", "20"),
        Option("remember", "Whether proved rewrites are kept, and offered as starts: yes or no.", "yes"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        given, processor = self.settings, Processor.here()
        require(processor, given["march"])
        if given["objective"] not in OBJECTIVES:
            raise BadInput(f"unknown --objective '{given['objective']}'. Known: {', '.join(OBJECTIVES)}")
        self._proposals = count(given, "proposals")
        count(given, "proof-seconds")  # Reject a bad value now, and not at export.
        self._compilers = Compilers(given["gcc"], given["clang"], given["march"], words(given, "cflags"))
        self._engine = Engine(self._compilers.commands["clang"], processor, given["march"], given["objective"])
        self._loader = Loader(given, self._compilers, self._engine, Native(self._compilers.commands["clang"]))
        self._remembers = choose("--remember", given["remember"], ("yes", "no")) == "yes"
        self._target = f"{given['march']} {given['objective']}"
        self._values = functools.lru_cache(64)(values.values_of)

    def describe(self) -> Description:
        return Description(
            name="stoke",
            metric="cycles",
            action_sets=(ActionSet("settings", ACTIONS, walk=WALK, searches=True),),
            toolchain=f"{self._compilers.fingerprint}-{self.settings['objective']}-{self._engine.fingerprint}",
            target=self._target,
            features=features.NAMES,
            choice_features=sites.FEATURES,
            suffixes=(*loader.SUFFIXES, FOLDERS),
            benchmarks=(*catalogue.functions(), *catalogue.projects()),
            client=str(CLIENT),
            usage=USAGE,
        )

    def open(self, program: Program) -> Opened:
        if isinstance(loaded := self.loaded(program), Project) and not program.part:
            return loaded.opened()
        kernel = self.kernel(program)
        start, starts = Plan.start(kernel), []
        if self._remembers and (known := rewrite_cache.recall(kernel, self._target)):
            with locks.working():
                starts = (
                    [improved(kernel, start, [known])]
                    if self._engine.cost(known) < self._engine.cost(start.best)
                    else []
                )
        candidates = tuple(Candidate(each.text()) for each in (start, *starts))
        name, digest = BASELINE if kernel.source.originals else "the input", self.digest_of(loaded, program)
        baseline = self._estimate(start)
        return Opened(digest, name, baseline, candidates, features.observe(kernel, start), start=baseline)

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        if not (plan := self._open_plan(program, candidate)):
            return [False] * len(ACTIONS)
        return [name in SETTINGS and name not in plan.resting for name in ACTIONS]

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        plan = self._open_plan(program, candidate)
        return sites.choices(plan, self._values(self.kernel(program), plan.best)) if plan else ()

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return self.apply_at(program, candidate, action, "")

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        kernel, plan = self.kernel(program), Plan.parse(candidate.plan)
        listed = site in (str(each.node) for each in self._values(kernel, plan.best))
        if not (action in REBUILDS and listed if site else action in SETTINGS):
            return candidate
        with locks.working():
            return Candidate(advance(kernel, plan, action, site, self._proposals, candidate.seed).text())

    def observe(self, program: Program, candidate: Candidate) -> Observation | None:
        if self._is_whole(program):
            return None
        return features.observe(self.kernel(program), Plan.parse(candidate.plan))

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        """Return the best rewrite's estimated cycles, or its failure on the processor. Only `export` times code."""
        if self._is_whole(program):
            return self.export(program, candidate).measurement
        kernel, plan = self.kernel(program), Plan.parse(candidate.plan)
        if plan.best != kernel.targets[0]:
            with locks.working():
                if failure := kernel.native_failure(kernel.rewrite(plan.best).variant):
                    return failure.measurement
        return self._estimate(plan)

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        loaded = self.loaded(program)
        if isinstance(loaded, Project) and not program.part:
            plans = json.loads(candidate.plan) if candidate else {}
            for name, plan in plans.items():
                if plan and (name, plan) not in loaded.exported:
                    self.export(replace(program, part=name, digest=""), Candidate(plan))
            with locks.working():
                return loaded.export(plans)
        kernel = self.kernel(program)
        if program.part and not candidate:  # Most functions of a project keep their code, and are not worth timing.
            return Exported(self._estimate(Plan.start(kernel)))
        exporter = Exporter(kernel, self._compilers, self.settings)
        try:
            exported = exporter.best(Plan.parse(candidate.plan).finalists) if candidate else exporter.baseline()
        except Failed as failure:
            return Exported(failure.measurement)
        if self._remembers and exporter.chosen and exported.interval[0] > 1:
            rewrite_cache.remember(kernel, self._target, exporter.chosen)
        if isinstance(loaded, Project) and candidate:
            loaded.exported[program.part, candidate.plan] = exported, exporter.insertions
        return exported

    def kernel(self, program: Program) -> Kernel:
        loaded = self.loaded(program)
        return loaded.kernel(program.part) if isinstance(loaded, Project) else loaded

    def load(self, program: Program) -> Kernel | Project:
        return self._loader.load(program)

    def digest_of(self, loaded: Kernel | Project, program: Program) -> str:
        return loaded.digest_of(program.part) if isinstance(loaded, Project) else loaded.digest

    def _is_whole(self, program: Program) -> bool:
        return isinstance(self.loaded(program), Project) and not program.part

    def _open_plan(self, program: Program, candidate: Candidate) -> Plan | None:
        """Return the plan, unless its search is over. A project's function gets a short try, which each gain renews."""
        if self._is_whole(program):
            return None
        plan = Plan.parse(candidate.plan)
        return None if program.part and plan.stalled >= plan.patience else plan

    def _estimate(self, plan: Plan) -> Measurement:
        cycles = self._engine.cycles(plan.best)
        return Measurement(cycles, costs={"time": cycles, "size": len(plan.best.nodes)})
