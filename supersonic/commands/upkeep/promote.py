"""Makes a run's client the user's default, if it is correct and beats the present one on held-out programs."""

import contextlib
import itertools
import os
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from supersonic.commands.deploy import DeployJob
from supersonic.commands.upkeep.verify import verify
from supersonic.deploy.context import Execution, open_context
from supersonic.deploy.default_client import default_client, promoted_folder
from supersonic.deploy.preparing import warn_of_withdrawn
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.policy_definition.programs import Names, listed
from supersonic.protocol import BadInput
from supersonic.protocol.folders import require_writable
from supersonic.search import leaderboard
from supersonic.storage.files import write_json
from supersonic.storage.redaction import Redactor
from supersonic.storage.request import DeployRequest, SearchRequest, check_counts
from supersonic.storage.result import Result
from supersonic.storage.run import Run

FORMAT = 1
FILE = "promotion.json"


@dataclass(frozen=True)
class Promotion:
    promoted: bool
    reason: str
    against: str
    """The default that it was compared with: "promoted", "shipped", or "baseline" if there was none."""
    programs: int
    ratio: float | None
    """How many times better its results are than the default's."""
    interval: tuple[float, float] | None
    folder: str
    """Where the default client of this task and target is kept."""

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def promote(
    run: str | os.PathLike[str],
    programs: Names | None = None,
    *,
    evals: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
) -> Promotion:
    """Deploy the run's client and the default on `programs`, else the run's test programs, else the task's.

    Programs that the client was trained or chosen on do not count.
    """
    check_counts(evals=evals, seed=seed)
    with contextlib.closing(Run(Path(run))) as opened, opened.locked():
        for check in (each for each in verify(opened.client) if not each.ok):
            raise BadInput(str(check))
        task, client = opened.task(), Client.load(opened.client)
        names = [os.path.abspath(each) if os.path.exists(each) else each for each in listed(programs)]
        if not names and isinstance(opened.request, SearchRequest):
            names = list(opened.request.test)
        request = DeployRequest(task=task, programs=names, evals=client.horizon if evals is None else evals, seed=seed)
        folder = next(each for n in itertools.count(1) if not (each := opened.folder / f"promotions/{n}").exists())
        # A default client has to load by itself, so one whose components are not installed is refused.
        execution, components = Execution(jobs, progress=progress), Components()
        with contextlib.chdir(task.directory), open_context(task, execution, components) as context:
            home = promoted_folder(context.evaluator.description)
            require_writable(home.parent, "SUPERSONIC_HOME")
            with FileLock(f"{home}.lock"):  # The default must not change while it is compared.
                against, default = default_client(context.evaluator.description) or ("baseline", None)
                jobs_by_name = {
                    "candidate": DeployJob(context, replace(request, client={"folder": str(opened.client)}), folder)
                }
                if default:
                    jobs_by_name["default"] = DeployJob(context, request, folder)
                warn_of_withdrawn(context.progress, *(each.method for each in jobs_by_name.values()))
                results = {name: _deploy(job, folder / name) for name, job in jobs_by_name.items()}
                decision = _decide(results["candidate"], results.get("default"), against, str(home))
                facts = _without_options(results["candidate"].provenance)
                record = decision.to_json() | {"run": str(opened.folder), "provenance": facts}
                write_json(folder / FILE, record)
                if decision.promoted:
                    client.save(home)
                    write_json(home / FILE, record)
        opened.journal.event("promoted" if decision.promoted else "not promoted", decision.reason)
    return decision


def _deploy(job: DeployJob, out: Path) -> Result:
    with Run.create(out, job.request).working() as run:
        return job.carry_on(run, "promote")


def _without_options(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the task's options from a deploy's provenance. People pass on the client that it is stored beside."""
    kept = {name: value for name, value in facts.items() if name != "options"}
    return kept | {"toolchain": Redactor(facts["options"].values())(facts["toolchain"])}


def _decide(ours: Result, theirs: Result | None, against: str, folder: str) -> Promotion:
    held_out = [each for each in ours.programs if not each.seen]
    others = {each.name: each.ratio for each in theirs.programs} if theirs else {each.name: 1.0 for each in held_out}
    ratios = [each.ratio / other for each in held_out if each.ratio and (other := others.get(each.name))]
    ratio, bounds = statistics.geometric_mean(ratios) if ratios else None, leaderboard.interval(np.log(ratios))
    rival = "the baseline" if against == "baseline" else f"the {against} client"
    if wrong := [each for each in held_out if each.error or each.refused]:
        cause = wrong[0].error or wrong[0].note
        promoted, reason = False, f"it is not correct on {len(wrong)} of the programs. {wrong[0].name}: {cause}"
    elif bounds is None:
        promoted, reason = False, f"it takes two held-out programs or more, and there are {len(ratios)}"
    else:
        promoted = bounds[0] > 1
        reason = (
            f"on {len(ratios)} held-out programs it gets {ratio:.4f} (95%: {bounds[0]:.4f}-{bounds[1]:.4f}) over "
            f"{rival}, which is {'a gain' if promoted else 'no gain'} beyond noise"
        )
    return Promotion(promoted, reason, against, len(ratios), ratio, bounds, folder)
