"""How much of a run the machine failed, and whether that can have touched its ranking."""

import contextlib
import os
from pathlib import Path
from typing import Any

from supersonic.search.trial import CONTAMINATED, causes, unjudged_share
from supersonic.storage.journal import Trial
from supersonic.storage.run import Run


def audit(run: str | os.PathLike[str]) -> dict[str, Any]:
    """Count the unjudged evaluations of each stage and trial, by cause.

    It is `ok` if every contaminated trial was run again to its end.
    """
    with contextlib.closing(Run(Path(run))) as opened:
        trials, counts = opened.journal.trials(), opened.journal.counts()
    latest = {(each.stage, each.round, each.ticket): each for each in trials}

    def row(trial: Trial) -> dict[str, Any]:
        last = latest[trial.stage, trial.round, trial.ticket]
        names = ("number", "stage", "policy", "evaluations", "unjudged", "contaminated", "error")
        return {name: value for name, value in trial.to_json().items() if name in names} | {
            "share": unjudged_share(sum(trial.unjudged.values()), trial.evaluations),
            "replaced_by": last.number if trial.contaminated and last.done and not last.contaminated else None,
        }

    rows = list(map(row, trials))
    return {
        "ok": all(each["replaced_by"] is not None for each in rows if each["contaminated"]),
        "limit": CONTAMINATED,
        "stages": {
            stage: {"evaluations": each["evaluations"], "unjudged": dict(causes(each))}
            for stage, each in counts.items()
        },
        "trials": rows,
    }
