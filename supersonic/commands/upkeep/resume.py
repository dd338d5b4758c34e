"""Resume: carry on with whatever an interrupted, killed or failed command left undone."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from supersonic.commands import preflight
from supersonic.commands.deploy import DeployJob
from supersonic.commands.run import RunJob
from supersonic.commands.search import SearchJob
from supersonic.commands.tune import PENDING, TuneJob
from supersonic.deploy.context import CommandContext, Execution, open_context
from supersonic.deploy.preparing import warn_of_withdrawn
from supersonic.learning.components import Components
from supersonic.protocol import BadInput
from supersonic.protocol.process import remove_abandoned
from supersonic.report.writing import reported
from supersonic.search import leaderboard
from supersonic.search.leaderboard import Leaderboard
from supersonic.search.tuning import Tuning
from supersonic.storage import result
from supersonic.storage.files import interpreting, read_json, remove_partial
from supersonic.storage.request import DeployRequest
from supersonic.storage.result import Result
from supersonic.storage.run import Run


def resume(
    run: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    ray_address: str | None = None,
    components: Sequence[Callable[..., Any]] = (),
    progress: bool = True,
) -> Result | Leaderboard | Tuning | None:
    """Return what the command that is resumed would have returned, or None if nothing was left to do.

    A time budget goes on from where it stood. `components` are your own functions and classes, if the run uses any.
    """
    execution = Execution(jobs, ray_address, progress)
    with contextlib.closing(Run(Path(run))) as opened:
        if opened.journal.facts().get("state") == "finished" and not _unfinished(opened):
            return None
        task = opened.task()
        with (
            reported(opened),
            contextlib.chdir(task.directory),
            open_context(task, execution, Components.of(components)) as context,
        ):
            remove_abandoned()
            remove_partial(opened.folder)
            preflight.require_same_machine(opened, context.evaluator)
            tuning = None
            if opened.journal.recall(PENDING):
                tuning = TuneJob(context, opened).carry_on(opened, "resume")
                context = replace(context, began=time.time())
            return _job(context, opened).carry_on(opened, "resume") if _unfinished(opened) else tuning


def _unfinished(run: Run) -> bool:
    """Whether the command that made the run has work left. A failed program counts: the machine may be to blame."""
    if run.request.command == "search":
        return not (run.folder / leaderboard.FILE).exists()
    if not (run.folder / result.FILE).exists():
        return True
    written = read_json(run.folder / result.FILE, "result", result.FORMAT)
    with interpreting(run.folder / result.FILE):
        return written.get("interrupted") or any("error" in each for each in written["programs"])


def _job(context: CommandContext, run: Run) -> DeployJob | SearchJob | RunJob:
    """Make the job again that the run's request made at first."""
    request = run.request
    if isinstance(request, DeployRequest):
        if context.execution.ray_address:
            raise BadInput("a deploy runs on this machine, and takes no --ray-address")
        job = DeployJob(context, request, run.folder)
        warn_of_withdrawn(context.progress, job.method)
        return job
    space = request.space
    for kind, names in ("state", space.states), ("reward", space.rewards), ("algorithm", space.algorithms):
        for name in names:
            context.components.locate(kind, name)
    return (SearchJob if request.command == "search" else RunJob)(context, request, run.folder)
