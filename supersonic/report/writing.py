"""Writes a run's report from what its folder holds."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from supersonic.protocol import registry
from supersonic.search import leaderboard
from supersonic.storage import result
from supersonic.storage.files import interpreting, read_json, write_bytes
from supersonic.storage.run import CHECKS, CHECKS_FORMAT, REPORT, Run


def write_report(run: str | os.PathLike[str]) -> Path:
    """Write report.html into a run's folder, and return its path. The run may still be going on."""
    from supersonic.report import page

    def stored(file: str, kind: str, newest: int) -> dict[str, Any] | None:
        return read_json(Path(run, file), kind, newest) if Path(run, file).exists() else None

    with contextlib.closing(Run(Path(run))) as opened, interpreting(f"a file of the run in {run}"):
        opened.require_writable()
        text = page.render(
            opened.folder.resolve().name,
            opened.journal.facts(),
            os.path.basename(task) if registry.is_file(task := opened.request.task.task) else task,
            opened.request.task.settings,
            stored(result.FILE, "result", result.FORMAT),
            stored(leaderboard.FILE, "search", leaderboard.FORMAT),
            opened.journal.trials(),
            (stored(CHECKS, "record", CHECKS_FORMAT) or {}).get("commands", ()),
        )
    write_bytes(Path(run, REPORT), text.encode(errors="replace"))
    return Path(run, REPORT)


@contextlib.contextmanager
def reported(run: Run) -> Iterator[Run]:
    """Work on a run, and write its report if that ends well."""
    with run.working():
        yield run
    write_report(run.folder)
