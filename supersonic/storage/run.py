"""A run's folder: what was asked for in run.json, and the one command at a time that may work on it."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from supersonic.protocol import BadInput, MachineFault
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.files import interpreting, nearest_existing, read_json, write_json
from supersonic.storage.journal import Journal
from supersonic.storage.request import Request, request_from_json

FORMAT = 1
LOCK = "run.lock"
REPORT = "report.html"
CHECKS, CHECKS_FORMAT = "doctor.json", 1
RESERVED = (
    "run.json", "run.sqlite", LOCK, CHECKS, "result.json", "survey.json", "search.json", REPORT,
    "client", "checkpoints", "tensorboard", "promotions",
)  # fmt: skip


def check_free(folder: Path) -> None:
    """Raise unless a new run can be put in the folder without overwriting one."""
    if os.path.exists(folder) and not folder.is_dir():
        raise BadInput(f"--out {folder} is a file, and must be a folder")
    nearest = nearest_existing(folder)
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        cause = "read-only" if nearest.is_dir() else "a file"
        raise BadInput(f"--out {folder} cannot be written: {nearest} is {cause}")
    for name in RESERVED:
        if name != LOCK and (folder / name).exists():
            raise BadInput(
                f"--out {folder} already holds a run ({name}), which is left as it is: name a new folder, or resume it"
            )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=1)
    except Timeout:
        raise BadInput(f"another command is working on the run in {folder}") from None
    with lock:
        yield


class Run:
    def __init__(self, folder: Path) -> None:
        with interpreting(folder / "run.json"):
            self.request = request_from_json(read_json(folder / "run.json", "run", FORMAT))
        self.folder = folder.absolute()
        journal = self.folder / "run.sqlite"
        self._read_only = not all(os.access(each, os.W_OK) for each in (self.folder, nearest_existing(journal)))
        self.journal = Journal(journal, self._read_only)
        self._clock, self._began = "", 0.0

    @classmethod
    def create(cls, folder: Path, request: Request) -> "Run":
        check_free(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with _locked(folder):
                check_free(folder)  # Of two commands at once, only one gets past this.
                write_json(folder / "run.json", {"format": FORMAT, **request.to_json()})
        except OSError as error:
            raise BadInput(f"--out {folder} cannot be used: {error.strerror}") from None
        return cls(folder)

    @property
    def client(self) -> Path:
        return self.folder / "client"

    def task(self) -> TaskSpec:
        """Return the run's task, for a command that starts it again."""
        directory = self.request.task.directory
        if not os.path.isdir(directory):
            raise BadInput(f"the run began in {directory}, where its programs are looked for, and that is gone")
        return self.request.task

    def require_writable(self) -> None:
        if self._read_only:
            raise BadInput(f"the run in {self.folder} is read-only, and this command writes to it: work on a copy")

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keep other commands off the run."""
        self.require_writable()
        return _locked(self.folder)

    def busy(self) -> bool:
        """Return whether a command is working on the run now."""
        try:
            with open(self.folder / LOCK, "rb") as lock:  # A FileLock would have to write.
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextlib.contextmanager
    def working(self) -> Iterator["Run"]:
        """Hold the run for one command, and record how that ends."""
        with contextlib.closing(self), self.locked():
            state, error = "interrupted", ""
            try:
                self._stop_trials()
                self.journal.note(state="running", error="")
                yield self
                state = "finished"
            except Exception as failure:
                state, error = "failed", str(failure)
                raise
            finally:
                with contextlib.suppress(MachineFault):  # A second error here would hide the first.
                    self.save_clock()
                    self._stop_trials()
                    self.journal.note(state=state, error=error)
                    self.journal.event(state, error)

    def start_clock(self, name: str, began: float) -> float:
        """Return when a command would have begun had it never been interrupted. Its budget counts from then."""
        self._clock = f"seconds of {name}"
        self._began = began - self.journal.recall(self._clock, 0)
        return self._began

    def save_clock(self) -> None:
        """Record how much of its time budget the command has used."""
        if self._clock:
            self.journal.remember(self._clock, time.time() - self._began)

    def close(self) -> None:
        self.journal.db.close()

    def _stop_trials(self) -> None:
        for trial in self.journal.trials():
            if trial.status == "running":
                self.journal.record(replace(trial, status="stopped"))
