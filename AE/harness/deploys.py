"""Deploys as a user would, and sets up the store that a deploy finds."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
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
