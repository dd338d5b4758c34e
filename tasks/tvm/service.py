"""The `tvm` task minimises the latency of an operator or a network on this CPU."""

import contextlib
import hashlib
import json
import math
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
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
    Part,
    Program,
)
from supersonic.protocol.errors import choose
from supersonic_tasks.common.caching_task import CachingTask
from supersonic_tasks.common.machine.host import Host
from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.common.options import count
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels import kernel_space
from supersonic_tasks.tvm.metaschedule import edits, space
from supersonic_tasks.tvm.onnx.options import parse_shapes, read_inputs
from supersonic_tasks.tvm.programs.model import SUFFIXES, Model, Operator
from supersonic_tasks.tvm.programs.network import Network
from supersonic_tasks.tvm.programs.script import Script
from supersonic_tasks.tvm.worker.pool import WorkerPool, time_taken

VERSIONS = {"apache-tvm": "0.27.0.post1", "apache-tvm-ffi": "0.1.14.post1", "onnx": "", "onnxruntime": "", "sympy": ""}
"""The packages of the tvm extra, each with the exact version that is needed, or "" for any."""
ACTIONS = (*edits.ACTIONS, *kernel_space.ACTIONS)
FEATURES = (*space.FEATURES, *kernel_space.FEATURES)
USAGE = """Load the library with tvm.runtime.load_module, and set TVM_NUM_THREADS.
For an ONNX model, example.c calls it from C, and `python rebuild.pyz MODEL LIBRARY` builds and checks it again.
For TVMScript, apply the database with relax.transform.MetaScheduleApplyDatabase(FOLDER)."""
CLIENT = Path(__file__).with_name("client")
_HASHED_MODULES = ("metaschedule/decisions", "metaschedule/space", "metaschedule/tiles", "kernels/*")
"""The modules that turn a plan into a schedule, and choose the schedule that it is timed against. Their source is
hashed into the toolchain's name, so any edit to them, even to a comment, invalidates stored measurements."""


class TvmTask(CachingTask[Model]):
    """Tunes our own kernels, and any other operator in MetaSchedule's design space. A network is tuned in parts."""

    options = (
        Option(
            "shape",
            "An input's shape, or a named axis's size or range: input=1x3x224x224, length=1..128. Repeat it for each.",
            repeats=True,
        ),
        Option("inputs", "An .npz file with an array for each input of the model, to check and time it on."),
        Option(
            "kernels", "For ONNX: `own`, or `stock` for TVM's layouts and a database that covers everything.", "own"
        ),
        Option("tolerance", "The error that a model's outputs may have. Default: what rounding does to the model."),
        Option("target", "LLVM's name of an older processor to compile for, such as x86-64-v3. Default: this one."),
        Option("threads", "For tuning and for the reported latency. Default: one for each core."),
        Option("compile-seconds", "The time that a candidate gets to compile.", "10"),
    )

    def __init__(self, settings: Mapping[str, str] | None = None) -> None:
        super().__init__(settings)
        for package, version in VERSIONS.items():
            _require(package, version)
        cores = len(os.sched_getaffinity(0))
        self.settings["threads"] = self.settings["threads"] or str(cores)
        threads, seconds = count(self.settings, "threads"), count(self.settings, "compile-seconds")
        if threads > cores:
            raise BadInput(f"--threads {threads} is more than the {cores} cores here, and TVM runs one on each")
        own_kernels = choose("--kernels", self.settings["kernels"], ("own", "stock")) == "own"
        read_inputs(self.settings["inputs"])
        shapes, target = parse_shapes(self.settings["shape"]), self.settings["target"]
        if not own_kernels and any(".." in str(each) for each in shapes.values()):
            raise BadInput("--shape has a range, and with --kernels stock only fixed shapes can be tuned")
        self._recipe = Recipe(
            threads, shapes, own_kernels, tolerance=_tolerance(self.settings["tolerance"]), target=target
        )
        files = (file for each in _HASHED_MODULES for file in sorted(Path(__file__).parent.glob(f"{each}.py")))
        sources = b"".join(each.read_bytes() for each in files)
        self._toolchain = f"tvm-{VERSIONS['apache-tvm']}-{threads}-{seconds}-{hashlib.sha256(sources).hexdigest()[:8]}"
        self._toolchain += f"-{target}" * bool(target)
        context = repr((self._toolchain, platform.node(), sorted(Processor.here().features)))
        self._pool = WorkerPool(Host.here(threads), seconds, context)
        if target:
            try:
                features = self._pool.ask("features", cpu=target)["features"]
            except Failed as failure:
                raise BadInput(f"--target {target} {failure}") from None
            self._pool = WorkerPool(Host.here(threads, features), seconds, context, target)

    def describe(self) -> Description:
        return Description(
            name="tvm",
            metric="ms",
            action_sets=(ActionSet("edits", ACTIONS),),
            toolchain=self._toolchain,
            features=FEATURES,
            choice_features=(*space.FEATURES, *kernel_space.CHOICE_FEATURES),
            suffixes=SUFFIXES,
            benchmarks=catalogue.programs(),
            timed=True,
            client=str(CLIENT),
            usage=USAGE,
        )

    def open(self, program: Program) -> Opened:
        model, operator = self._find(program)
        if operator is None:
            parts = tuple(Part(each.name, each.digest, each.count) for each in model.operators.values())
            observation, baseline = Observation("\n".join(model.operators), (0.0,) * len(FEATURES)), model.baseline()
            return Opened(
                model.digest, model.baseline_name, time_taken(baseline), (Candidate("{}"),), observation, parts
            )
        try:
            opened = operator.opened(bool(program.part))
        except Failed as failure:
            raise BadInput(f"{operator.name} of {program.name} does not build or run even untuned: {failure}") from None
        if program.part:
            return opened
        return replace(opened, baseline_name=model.baseline_name, baseline=time_taken(model.baseline()))

    def mask(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[bool]:
        _, operator = self._find(program)
        return operator.mask(candidate.plan) if operator else [False] * len(ACTIONS)

    def apply(self, program: Program, candidate: Candidate, action: str) -> Candidate:
        return self.apply_at(program, candidate, action, "")

    def choices(self, program: Program, candidate: Candidate, action_set: ActionSet) -> Sequence[Choice]:
        _, operator = self._find(program)
        return operator.choices(candidate.plan) if operator else ()

    def apply_at(self, program: Program, candidate: Candidate, action: str, site: str) -> Candidate:
        return Candidate(self.operator(program).apply(candidate.plan, action, site))

    def observe(self, program: Program, candidate: Candidate) -> Observation | None:
        _, operator = self._find(program)
        return operator.observe(candidate.plan) if operator else None

    def measure(self, program: Program, candidate: Candidate) -> Measurement:
        model, operator = self._find(program)
        model.before_search()
        try:
            return operator.measure(candidate.plan) if operator else self.export(program, candidate).measurement
        except Failed as failure:
            return failure.measurement

    def export(self, program: Program, candidate: Candidate | None) -> Exported:
        model, operator = self._find(program)
        plans: Mapping[str, str] | None = None
        if candidate and operator:
            plans = {operator.name: candidate.plan}
        elif candidate:
            plans = model.with_starts(json.loads(candidate.plan))
        try:
            return model.export(plans)
        except Failed as failure:
            return Exported(failure.measurement)

    def load(self, program: Program) -> Model:
        if program.path or program.content:
            is_script = Path(program.path or program.name).suffix == ".py"
        elif any(each.name == program.name for each in catalogue.programs()):
            is_script = program.name.startswith(catalogue.AS_SCRIPTS)
        else:
            raise BadInput(f"{program.name}: no such benchmark")
        inputs = self.settings["inputs"]
        if is_script and inputs:
            raise BadInput(f"--inputs is for ONNX models, and {program.name} is none")
        return Script(program, self._pool) if is_script else Network(program, self._pool, self._recipe, inputs)

    def digest_of(self, loaded: Model, program: Program) -> str:
        return (_operator_of(loaded, program) or loaded).digest

    def operator(self, program: Program) -> Operator:
        """Return the operator that the program names. Raise `BadInput` if it names a whole network."""
        _, operator = self._find(program)
        if operator is None:
            raise BadInput(f"{program.name} is edited part by part")
        return operator

    def _find(self, program: Program) -> tuple[Model, Operator | None]:
        """Return the program's model, and the operator that it names, or `None` if it names a whole network."""
        model = self.loaded(program)
        return model, _operator_of(model, program)


def _operator_of(model: Model, program: Program) -> Operator | None:
    if not program.part:
        return model.single
    if program.part not in model.operators:
        raise BadInput(f"{program.name} has changed since it was opened")
    return model.operators[program.part]


def _tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if not text or 0 < float(text) < math.inf:
            return float(text or 0)
    raise BadInput(f"--tolerance {text}: write a number above zero, such as 0.001")


def _require(package: str, version: str) -> None:
    try:
        found = metadata.version(package)
    except metadata.PackageNotFoundError:
        found = ""
    if not found or version not in ("", found):
        needed = f"{package} {version}" if version else package
        raise BadInput(
            f"the tvm task needs {needed}, and this Python has {found or 'none'}: "
            "pip install '.[tvm]' in SuperSonic's checkout"
        )
