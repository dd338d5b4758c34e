"""What a run has done so far. It can be read while the run goes on."""

import contextlib
import os
import statistics
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from supersonic.search.checkpoints import Checkpoints
from supersonic.search.leaderboard import ranked
from supersonic.storage.run import Run


def status(run: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the run's state, stage, progress, time left and leader, and all its trials, checkpoints and events."""
    with contextlib.closing(Run(Path(run))) as opened:
        journal = opened.journal
        # The lock is asked first, so that a command which ends meanwhile is not taken for a killed one.
        gone = journal.facts().get("state", "running") == "running" and not opened.busy()
        facts, trials, stages, ratios = journal.facts(), journal.trials(), journal.counts(), journal.ratios()
        state = facts.get("state", "running")
        if gone and state == "running":
            state = "interrupted"
            trials = [replace(each, status="stopped") if each.status == "running" else each for each in trials]
        progress = journal.recall("progress")
        end = progress and progress.pop("end")
        leaders = ranked([each for each in trials if not each.fold])
        return {
            "task": opened.request.task.task,
            "state": state,
            "stage": facts.get("stage"),
            "progress": progress,
            "seconds_left": max(end - time.time(), 0) if end and state == "running" else None,
            "leader": leaders[0].to_json() if leaders else None,
            "deployed": {"programs": len(ratios), "geomean": statistics.geometric_mean(ratios)} if ratios else None,
            "error": facts.get("error") or None,
            "evaluations": sum(counts["evaluations"] for counts in stages.values()),
            "stages": {stage: dict(counts) for stage, counts in stages.items()},
            "snapshot": journal.latest_snapshot(),
            "trials": [each.to_json() for each in trials],
            "checkpoints": list(map(asdict, Checkpoints(opened).all())),
            "events": journal.events(),
        }
