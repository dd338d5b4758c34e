"""A run's folder: what was asked for in run.json, and what has happened in run.sqlite."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from supersonic.protocol import BadInput, MachineFault
from supersonic.runs.database import Database
from supersonic.runs.files import read_json, write_json

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS counts (stage TEXT, name TEXT, value INTEGER NOT NULL, PRIMARY KEY (stage, name));
CREATE TABLE IF NOT EXISTS trials (number INTEGER PRIMARY KEY, trial TEXT NOT NULL)
"""
RESERVED = ("run.json", "run.sqlite", "run.lock", "result.json", "survey.json", "search.json", "client")


@dataclass(frozen=True)
class Trial:
    number: int
    stage: str
    """One of "search", "rescore" (a leader of the search, on a further fold) and "tune"."""
    policy: Mapping[str, str]
    fold: int
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    status: str = "running"
    score: float | None = None
    """The geomean of `ratios`, at the best of the times that the trial was scored."""
    ratios: tuple[float, ...] = ()
    """For each validation program."""
    curve: tuple[float, ...] = ()
    """The score each time that it was scored."""
    error: str = ""


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"--out {folder} is a file, and must be a folder")
    for name in RESERVED:
        if (folder / name).exists():
            raise BadInput(f"--out {folder} already holds a run ({name}), which is left as it is: name a new folder")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.request = read_json(folder / "run.json", "run", FORMAT)
        self._db = Database(folder / "run.sqlite", _SCHEMA, FORMAT)
        self._lock = FileLock(folder / "run.lock")
        self._stage = ""

    @classmethod
    def create(cls, folder: Path, request: Mapping[str, Any]) -> "Run":
        check_free(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "run.sqlite").touch(exist_ok=False)  # Of two commands at once, only one gets past this.
        except OSError as error:
            raise BadInput(f"--out {folder} cannot be used: {error.strerror}") from None
        write_json(folder / "run.json", {"format": FORMAT, **request})
        return cls(folder)

    @property
    def client(self) -> Path:
        return self.folder / "client"

    @contextlib.contextmanager
    def working(self) -> Iterator["Run"]:
        """Hold the run for one command, and record how that ends."""
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise BadInput(f"another command is working on the run in {self.folder}") from None
        state, error = "interrupted", ""
        try:
            self._note(state="running", error="")
            yield self
            state = "finished"
        except Exception as failure:
            state, error = "failed", str(failure)
            raise
        finally:
            with contextlib.suppress(MachineFault):  # It would hide the error that is on its way.
                self._note(state=state, error=error)
                for trial in self.trials():
                    if trial.status == "running":
                        self.record(replace(trial, status="stopped"))
            self._lock.release()
            self.close()

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage = name
        self._note(stage=name)
        began = time.monotonic()
        yield
        self.count({"wall_ms": round(1000 * (time.monotonic() - began))})

    def count(self, counts: Mapping[str, int]) -> None:
        add = "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT (stage, name) DO UPDATE SET value = value + ?"
        for name, value in counts.items():
            self._db.query(add, self._stage, name, value, value)

    def record(self, trial: Trial) -> None:
        self._db.query("INSERT OR REPLACE INTO trials VALUES (?, ?)", trial.number, json.dumps(asdict(trial)))

    def trials(self) -> list[Trial]:
        rows = (json.loads(text) for (text,) in self._db.query("SELECT trial FROM trials ORDER BY number"))
        return [Trial(**row | {"ratios": tuple(row["ratios"]), "curve": tuple(row["curve"])}) for row in rows]

    def status(self) -> dict[str, Any]:
        facts = dict(self._db.query("SELECT name, value FROM facts"))
        trials = [asdict(trial) for trial in self.trials()]
        state = facts.get("state", "running")
        if state == "running" and not self._held():
            # Read again: the command may have ended well since the first read.
            state = dict(self._db.query("SELECT name, value FROM facts")).get("state", state)
            state = "interrupted" if state == "running" else state
            trials = [each | {"status": "stopped"} if each["status"] == "running" else each for each in trials]
        stages: dict[str, Counter[str]] = {}
        for stage, name, value in self._db.query("SELECT stage, name, value FROM counts ORDER BY rowid"):
            stages.setdefault(stage, Counter())[name] = value
        return {
            "task": self.request["task"]["task"],
            "state": state,
            "stage": facts.get("stage"),
            "error": facts.get("error") or None,
            "evaluations": sum(counts["evaluations"] for counts in stages.values()),
            "stages": {stage: dict(counts) for stage, counts in stages.items()},
            "trials": trials,
        }

    def close(self) -> None:
        self._db.close()

    def _held(self) -> bool:
        try:
            with FileLock(self.folder / "run.lock", timeout=0):
                return False
        except Timeout:
            return True

    def _note(self, **facts: str) -> None:
        for name, value in facts.items():
            self._db.query("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)
