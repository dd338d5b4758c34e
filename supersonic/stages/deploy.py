"""Deploy: optimise programs with a saved client or a plain method. No Ray, and no torch but for Bert."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from supersonic.environment.encoder import Encoder
from supersonic.environment.evaluator import Evaluator, Subject
from supersonic.environment.problem import Budget
from supersonic.policy_definition.components import Components
from supersonic.policy_definition.programs import Names, find, listed
from supersonic.protocol import ActionSet, BadInput, Candidate, Description, MachineFault, Program, SuperSonicError
from supersonic.protocol.errors import choose
from supersonic.protocol.values import DEFAULT_ACTIONS
from supersonic.report.progress import Progress
from supersonic.runs.client import MANIFEST, Client
from supersonic.runs.files import write_json
from supersonic.runs.provenance import provenance
from supersonic.runs.result import ProgramResult, Result
from supersonic.runs.run import Run, check_free
from supersonic.stages import members, methods, optimise, parts
from supersonic.stages.methods import Method
from supersonic.stages.options import Duration, check_counts, job_count, seconds, task_spec
from supersonic.stages.threads import threads

EVALS = 30
PLAIN = {"random": methods.random, "greedy": methods.greedy, "genetic": methods.genetic}
METHODS = ("client", *PLAIN, "ranked", "untrained")


@dataclass(frozen=True)
class Guide:
    """A method, ready to run, and what the result says of it."""

    name: str
    method: Method
    action_set: ActionSet
    client: Mapping[str, Any] | None = None
    training: Collection[str] = ()


def deploy(
    task: str,
    programs: Names | None = None,
    *,
    out: str | os.PathLike[str],
    client: str | os.PathLike[str] | None = None,
    method: str | None = None,
    actions: str | None = None,
    evals: int | None = None,
    budget: Duration = None,
    seed: int = 0,
    jobs: int | None = None,
    components: Sequence[Callable[..., Any]] = (),
    progress: bool = True,
    **options: Any,
) -> Result:
    """Optimise each program, and write its artifacts and result.json into `out`.

    `evals` and `budget` are for each program; with neither, it gets 30 evaluations. With no programs, the
    task's test benchmarks serve. `components` are your own functions that the client was trained with.
    Other keywords are the task's options.
    """
    time_limit = seconds(budget)
    check_counts(evals=evals, seed=seed, jobs=jobs)
    name = choose("method", method or "client", METHODS)
    if client and name in PLAIN:
        raise BadInput(f"--method {name} uses no client: give one of --client and --method")
    check_free(Path(out))
    spec = task_spec(task, options)
    with Evaluator(spec) as evaluator:
        chosen = test_programs(evaluator.description, listed(programs))
        guide = prepare(evaluator, name, Path(client) if client else None, actions, Components.of(components), seed)
        require_one(evaluator, chosen)
        request = {
            "command": "deploy",
            "task": asdict(spec),
            "programs": listed(programs),
            "client": guide.client,
            "method": name,
            "actions": guide.action_set.name,
            "evals": evals,
            "budget": budget,
            "seed": seed,
        }
        limit = evals or (math.inf if budget else EVALS)
        with Run.create(Path(out), request).working() as run, Progress(progress) as bars:
            return deploy_all(run, evaluator, chosen, guide, limit, time_limit, seed, job_count(jobs), bars)


def test_programs(description: Description, names: Sequence[str]) -> list[Program]:
    if names:
        return find(names, description.suffixes, description.benchmarks)
    programs = [each for each in description.benchmarks if each.split == "test"]
    if not programs:
        raise BadInput(f"task '{description.name}' has no test benchmarks: name the programs to deploy on")
    return programs


def require_one(evaluator: Evaluator, programs: Sequence[Program]) -> None:
    """If no program at all can be opened, that is bad input and not a run with failures."""
    errors = []
    for program in programs:
        try:
            evaluator.open(program)
            return
        except MachineFault:
            raise
        except SuperSonicError as error:
            errors.append(error)
    raise type(errors[0])(f"{errors[0]}" + (f" ({len(errors) - 1} more programs fail too)" if errors[1:] else ""))


def prepare(
    evaluator: Evaluator, name: str, folder: Path | None, actions: str | None, components: Components, seed: int
) -> Guide:
    description = evaluator.description
    if name in PLAIN:
        return Guide(name, Method(PLAIN[name]), description.action_set(actions or DEFAULT_ACTIONS))
    origin = "given" if folder else "shipped"
    if not folder:
        folder = Path(description.client)
        if not (description.client and (folder / MANIFEST).exists()):
            raise BadInput(f"no client ships with task '{description.name}': give --client, or --method random")
    client = Client.load(folder)
    if client.task != description.name:
        raise BadInput(f"the client in {folder} is for task '{client.task}', not '{description.name}'")
    action_set = description.action_set(client.combination.ActList)
    if actions and description.action_set(actions) != action_set:
        raise BadInput(f"the client in {folder} knows the action set '{action_set.name}', not '{actions}'")
    about = {"origin": origin, "folder": str(folder.absolute()), "policy": client.combination._asdict()}
    if name == "ranked":
        return Guide(name, methods.ranked(client, action_set), action_set, about, client.training)
    if client.combination.StatList == "Features" and client.features != description.features:
        raise BadInput(f"the client in {folder} was trained on other features than the task now has: train it again")
    state = components.state(client.combination.StatList)(client.state, evaluator.store)
    if Encoder(state, len(client.actions), client.horizon).inputs != client.policy.scores.inputs:
        raise BadInput(f"the client in {folder} is damaged: its weights do not fit its state")
    if name == "untrained":
        return Guide(name, methods.untrained(client, state, action_set, components, seed), action_set, about)
    return Guide(name, methods.guided(client, state, action_set, components), action_set, about, client.training)


def deploy_all(
    run: Run,
    evaluator: Evaluator,
    programs: Sequence[Program],
    guide: Guide,
    evals: float,
    time_limit: float,
    seed: int,
    jobs: int,
    bars: Progress,
) -> Result:
    counted = math.isfinite(evals)
    collections = _collections(evaluator, programs)
    count = len(programs) + sum(len(each.opened.parts) - 1 for each in collections.values())
    advance = bars.bar("deploy", count * (evals if counted else 1))

    def one(program: Program, folder: str, limit: float = time_limit) -> tuple[ProgramResult, Candidate | None]:
        began, deadline = time.monotonic(), time.time() + limit
        try:
            subject = evaluator.open(program)
            budget, seen = Budget(evals, deadline, bool(program.part)), not subject.digests.isdisjoint(guide.training)
            search = evaluator, subject, guide.action_set, guide.method, budget, seed, lambda: advance(counted)
            found = parts.explore(*search) if subject.opened.parts else optimise.found_by(optimise.explore(*search))
            result, chosen = optimise.export(evaluator, subject, found, run.folder, folder, began, seen)
        except (SuperSonicError, OSError) as error:
            result, chosen = ProgramResult(program.part or program.name, error=str(error)), None
        advance(evals - result.evaluations if counted else 1)
        run.count(evaluator.take_counts())
        return result, chosen

    folders = dict(zip(programs, optimise.folder_names(programs, run.folder), strict=True))
    artifacts: dict[str, str] = {}
    with run.stage("deploy"), threads(jobs) as pool:
        alone = [each for each in programs if each not in collections]
        results = [result for result, _ in pool.map(one, alone, [folders[each] for each in alone])]
        for program, whole in collections.items():
            folder = folders[program] if len(programs) > 1 else ""
            gathered = members.deploy(evaluator, whole, one, pool, (time_limit, jobs * time_limit), run.folder, folder)
            results += gathered.results
            artifacts |= {f"{folder} {name}".strip(): path for name, path in gathered.artifacts.items()}
    skipped = {name: why for each in collections.values() for name, why in each.opened.skipped.items()}
    description = evaluator.description
    facts = provenance(
        description,
        options=dict(evaluator.connection.spec.settings),
        actions=guide.action_set.name,
        evals=evals if counted else None,
        seconds=time_limit if math.isfinite(time_limit) else None,
        seed=seed,
        jobs=jobs,
    )
    result = Result(
        description.name, guide.name, description.metric, tuple(results), guide.client, facts, artifacts, skipped
    )
    write_json(run.folder / "result.json", result.to_json())
    return result


def _collections(evaluator: Evaluator, programs: Sequence[Program]) -> dict[Program, Subject]:
    """A collection is a file that is named outright, and is of no kind that the task takes from a folder."""
    found, suffixes = {}, evaluator.description.suffixes
    for program in (each for each in programs if each.path and suffixes and not each.path.endswith(suffixes)):
        with contextlib.suppress(BadInput):  # It fails in its turn, like any other.
            if (subject := evaluator.open(program)).opened.collection:
                found[program] = subject
    return found
