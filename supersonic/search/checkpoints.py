"""A trial's checkpoints. Each is a client's folder, with the state that training can go on from."""

import contextlib
import json
import shutil
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from supersonic.learning.client import FORMAT, MANIFEST, Client
from supersonic.protocol import BadInput
from supersonic.search.trial import Report
from supersonic.storage.files import digest, read_bytes, read_json, write_bytes
from supersonic.storage.journal import Trial
from supersonic.storage.run import Run

TRAINING = "training.safetensors"
PERIODIC = 2
"""A trial keeps this many periodic checkpoints, beside its best and its last."""


@dataclass(frozen=True)
class Checkpoint:
    folder: str
    """The path, relative to the run's folder."""
    stage: str
    trial: int
    slice: int
    step: int
    time: float
    trigger: str
    """It is "best" if it raised the trial's score, "last" if the trial ended with it, and else "periodic"."""
    figures: Mapping[str, float]
    sha256: str
    """The hash of the training state."""


class Checkpoints:
    def __init__(self, run: Run) -> None:
        self._run, self._db = run, run.journal.db

    def all(self) -> list[Checkpoint]:
        """Return every checkpoint of the run, the oldest first."""
        rows = self._db.query("SELECT checkpoint FROM checkpoints ORDER BY rowid")
        return [Checkpoint(**self._db.parse(text)) for (text,) in rows]

    def save(self, trial: Trial, trigger: str, client: Client, report: Report) -> None:
        name = f"checkpoints/{trial.number}-{trial.slices}"
        folder = self._run.folder / name
        try:  # It counts only once it is recorded, and it holds no client until the rest is written.
            write_bytes(folder / TRAINING, report.training)
            client.save(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        now, sha256 = time.time(), digest(report.training)
        record = Checkpoint(
            name, trial.stage, trial.number, trial.slices, report.step, now, trigger, report.figures, sha256
        )
        self._db.query("INSERT OR REPLACE INTO checkpoints VALUES (?, ?)", name, json.dumps(asdict(record)))

    def best(self, trial: Trial) -> Client | None:
        """Return the client that has the trial's score, unless it is gone or damaged."""
        best = [each for each in self._of(trial) if each.trigger == "best"]
        try:
            return Client.load(self._run.folder / best[-1].folder) if best else None
        except BadInput:
            return None

    def training(self, trial: Trial) -> bytes:
        """Return the training state that the trial has reached, or nothing if it is gone or damaged."""
        for each in self._of(trial)[-1:]:
            file = self._run.folder / each.folder / TRAINING
            with contextlib.suppress(OSError, BadInput):
                if each.slice == trial.slices and digest(content := read_bytes(file)) == each.sha256:
                    return content if _is_current(file.parent) else b""
        return b""

    def prune(self, stage: str, trials: Collection[Trial]) -> None:
        """Delete a stage's checkpoints, but for the best, the last and the latest periodic ones of these trials."""
        kept = set()
        for own in map(self._of, trials):
            best, periodic = ([each for each in own if each.trigger == trigger] for trigger in ("best", "periodic"))
            kept |= {each.folder for each in (*best[-1:], *periodic[-PERIODIC:], *own[-1:])}
        for each in self.all():
            if each.stage == stage and each.folder not in kept:
                shutil.rmtree(self._run.folder / each.folder, ignore_errors=True)
                self._db.query("DELETE FROM checkpoints WHERE folder = ?", each.folder)

    def _of(self, trial: Trial) -> list[Checkpoint]:
        return [each for each in self.all() if each.trial == trial.number and each.slice <= trial.slices]


def _is_current(folder: Path) -> bool:
    """Whether a checkpoint has today's format. Older networks have other shapes, so their training cannot go on."""
    return read_json(folder / MANIFEST, "client", FORMAT)["format"] == FORMAT
