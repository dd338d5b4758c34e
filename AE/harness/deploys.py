"""Deploys as a user would, and sets up the store and the tasks that a deploy finds."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import supersonic

CHECKOUT = Path(__file__).parents[2]


def deployed(task: str, programs: Any, out: Path, **options: Any) -> dict[str, Any]:
    """Deploy into a folder, in place of what an unfinished deploy left there, and return the result as JSON."""
    shutil.rmtree(out, ignore_errors=True)
    return supersonic.deploy(task, programs, out=out, **options).to_json()


@contextlib.contextmanager
def cold_store() -> Iterator[Path]:
    """Use an empty store meanwhile, so that seconds are true. Yield its folder, which also serves as scratch."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SUPERSONIC_CACHE=folder):
        yield Path(folder)


def install_tasks(site: Path, classes: Mapping[str, str]) -> None:
    """Install classes of the checkout as tasks, in a folder that this process and its children then search."""
    (info := site / "benchmark-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: benchmark\nVersion: 1\n")
    (info / "entry_points.txt").write_text("\n".join(["[supersonic.tasks]", *map(" = ".join, classes.items())]))
    sys.path.insert(0, str(site))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(site), str(CHECKOUT)])
