"""The checks that a command makes before it starts, and their record in the run."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from supersonic.deploy.context import CommandContext
from supersonic.environment.evaluator import Evaluator
from supersonic.protocol import BadInput, Exported, MachineFault, NothingToTune, Program, SuperSonicError
from supersonic.search.ray import launcher
from supersonic.storage import limits
from supersonic.storage.files import interpreting, nearest_existing, read_json, write_json
from supersonic.storage.provenance import origin, provenance
from supersonic.storage.run import CHECKS, CHECKS_FORMAT, Run

FREE_BYTES = 50 * 10**6
TRIES = 3
"""At most this many programs are opened to find one that builds."""


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    expected: str
    actual: str
    remedy: str
    required: bool = True
    """The failure of a check that is not required is only a warning."""

    def __str__(self) -> str:
        return f"the check '{self.name}' failed: expected {self.expected}, but found {self.actual}. {self.remedy}"


def configuration() -> Check:
    try:
        ok, actual = True, f"a store of up to {limits.store_bytes():,} bytes"
    except BadInput as error:
        ok, actual = False, str(error)
    return Check("configuration", ok, "settings that can be read", actual, f"Set {limits.STORE} right, or unset it.")


def disks(folders: Mapping[str, Path]) -> Iterator[Check]:
    for name, folder in {**folders, "scratch": Path(tempfile.gettempdir())}.items():
        there = nearest_existing(folder)
        free, writable = shutil.disk_usage(there).free, os.access(there, os.W_OK)
        actual = f"{free // 10**6:,} MB in {there}" + ("" if writable else " that cannot be written")
        remedy = "Make room, or move it with --out, SUPERSONIC_CACHE or TMPDIR."
        yield Check(f"disk: {name}", writable and free >= FREE_BYTES, f"{FREE_BYTES // 10**6} MB free", actual, remedy)


def toolchain(name: str, found: str, ok: bool = True) -> Check:
    remedy = f"See `supersonic list {name} --help` for the options that name its tools."
    return Check("toolchain", ok, f"all that task '{name}' needs", found or "no toolchain of its own", remedy)


def model(name: str, required: bool) -> Check:
    from supersonic.learning.states import bert

    problem = bert.problem(name)
    remedy = "Put its config, tokenizer and safetensors weights in a folder, and name that with --bert-model."
    return Check("model", not problem, f"the Bert model '{name}'", problem or "it loads", remedy, required)


def cluster(address: str) -> Check:
    with launcher.existing_ray(address):
        import ray

        count = int(ray.cluster_resources().get("CPU", 0))
    return Check("cluster", count > 0, f"processors at {address}", f"{count} processors", "Add a node that has some.")


def agreement(evaluator: Evaluator, programs: Sequence[Program], samples: int = 1) -> Iterator[Check]:
    """Check that a start measures in a search as it does when the stock tools build it. The store is not asked."""
    connection, description = evaluator.connection, evaluator.description
    remedy = "The search would be misled. Try another toolchain, and report this to the task's author."
    compared, failures = 0, list[str]()
    for program in sorted(programs, key=_bytes):
        if compared == samples or compared + len(failures) == samples + TRIES - 1:
            break
        try:
            subject = evaluator.open(program)
            if subject.opened.parts:
                subject = evaluator.open(subject.parts()[-1])
            if subject.opened.export_seconds:  # That is a whole build, which no budget has room for.
                return
            start = subject.opened.starts[0]
            fast = connection.measure(subject.program, start)
            if subject.program.part and description.timed:  # The export would build the whole, only to succeed.
                stock = Exported(fast)
            else:
                # Where actions search, a start is the baseline, and holds nothing of its own to export.
                stock = connection.export(subject.program, None if description.action_sets[0].searches else start)
        except NothingToTune:
            continue
        except MachineFault:
            raise
        except SuperSonicError as error:
            failures.append(str(error))
            continue
        if not stock.measurement.ok:
            failures.append(f"{program.name}: {stock.measurement.message}")
            continue
        # No two timings are equal, so they need only both succeed.
        same = fast.ok and (not description.exact or fast.value == stock.measurement.value)
        expected = f"{stock.measurement.value:.10g} {description.metric}, as the stock tools give"
        actual = f"{fast.value:.10g} {description.metric}" if fast.ok else f"{fast.outcome}: {fast.message}"
        yield Check(f"agreement: {subject.program.part or program.name}", same, expected, actual, remedy)
        compared += 1
    if not compared and (failures or not programs):
        reason = failures[-1] if failures else "no program to try"
        yield Check("agreement", False, "a sample to compare", reason, "Name a program that builds.", required=False)


def _bytes(program: Program) -> int:
    with contextlib.suppress(OSError):
        return os.path.getsize(program.path)
    return 0


def models(states: Sequence[str], bert_model: str) -> list[Check]:
    """Check the Bert model if it is among the states. A search that has other states can do without it."""
    return [model(bert_model, required=len(states) == 1)] if "Bert" in states else []


def require(context: CommandContext, out: Path, programs: Sequence[Program], more: Sequence[Check]) -> list[Check]:
    """Make the checks, and raise unless the command may start."""
    evaluator, description = context.evaluator, context.evaluator.description
    checks = [configuration(), toolchain(description.name, description.toolchain), *more]
    checks += disks({"run": out, "store": evaluator.store.folder})
    if context.execution.ray_address:
        checks.append(cluster(context.execution.ray_address))
    # For a timed task, this sample would take as long as a small search.
    if all(each.ok or not each.required for each in checks) and description.exact:
        checks += agreement(evaluator, programs)
    for check in (each for each in checks if not each.ok):
        if check.required:
            raise SuperSonicError(str(check))
        context.progress.say(f"warning: {check}")
    return checks


def record(run: Run, context: CommandContext, checks: Sequence[Check], verb: str, seed: int, **asked: Any) -> None:
    """Add one command's checks and provenance to the run."""
    file = run.folder / CHECKS
    with interpreting(file):
        earlier = list(read_json(file, "record", CHECKS_FORMAT)["commands"]) if file.exists() else []
    facts = provenance(context.evaluator.description, seed=seed, jobs=context.jobs)
    facts |= origin(run.request.to_json() | asked)
    entry = {"verb": verb, "checks": list(map(asdict, checks)), "provenance": facts}
    write_json(file, {"format": CHECKS_FORMAT, "commands": [*earlier, entry]})
    run.journal.event("command", verb)


def require_same_machine(run: Run, evaluator: Evaluator) -> None:
    """Refuse an edited task, another toolchain or, if it is timed, processor: old and new results cannot be ranked."""
    then, now = run.request.provenance, provenance(evaluator.description)
    for name in ("toolchain", "processor") if evaluator.description.timed else ("toolchain",):
        if then[name] != now[name]:
            raise BadInput(f"the run measured with {then[name]} and the task now has {now[name]}: start a new run")
    # A deploy keeps no result from before an edit, so it can go on.
    if run.request.command != "deploy" and then.get("code") not in (None, now.get("code")):
        raise BadInput("the task's code has changed since the run began: start a new run")
