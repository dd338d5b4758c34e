"""run.sqlite: what has happened in a run. One command writes it, and any number may read it meanwhile."""

import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from supersonic.storage.database import Database
from supersonic.storage.request import Combination

FORMAT = 2
_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS counts (stage TEXT, name TEXT, value INTEGER NOT NULL, PRIMARY KEY (stage, name));
CREATE TABLE IF NOT EXISTS trials (number INTEGER PRIMARY KEY, trial TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS memory (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS events (time REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS snapshots (
    time REAL NOT NULL, stage TEXT NOT NULL, trial INTEGER, step INTEGER NOT NULL, figures TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS checkpoints (folder TEXT PRIMARY KEY, checkpoint TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS evaluations (
    stage TEXT NOT NULL, trial INTEGER, time REAL NOT NULL, program TEXT NOT NULL, key BLOB NOT NULL,
    outcome TEXT NOT NULL, value REAL NOT NULL, cached INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS results (folder TEXT PRIMARY KEY, ratio REAL NOT NULL, result TEXT NOT NULL)
"""
_ADVICE = "If the disk is full, make room and resume. If the file is damaged, remove it and resume."


@dataclass(frozen=True)
class Trial:
    number: int
    stage: str
    """One of "search", "rescore" (a leader of the search, on a further fold) and "tune"."""
    combination: Combination
    fold: int
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    status: str = "running"
    score: float | None = None
    """The geomean of `ratios`, at the best of the times that the trial was scored."""
    ratios: tuple[float, ...] = ()
    """The ratio on each validation program."""
    curve: tuple[float, ...] = ()
    """The score each time that it was scored."""
    error: str = ""
    evaluations: int = 0
    unjudged: Mapping[str, int] = field(default_factory=dict)
    """The calls that the machine failed, by cause."""
    contaminated: bool = False
    """Whether the machine spoiled it, so that another trial takes its ticket."""

    round: int = 0
    """0 for the run's own command, and then one more for each `tune`."""
    ticket: int = 0
    """Its place among the proposals of its stage and round. A trial that is run again keeps its ticket."""
    heard: int = 0
    """How many results the proposer had when it proposed this."""
    told: int = -1
    """Its place among the results that the proposer was told, or -1. With `heard`, a resume replays the proposer."""
    slices: int = 0
    """How many slices of its training are done."""
    done: bool = False
    """Whether nothing is left to do for its ticket."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        data |= {"ratios": tuple(data["ratios"]), "curve": tuple(data["curve"])}
        return cls(combination=Combination(**data.pop("policy")), **data)

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        return {"policy": data.pop("combination")._asdict(), **data}


class Evaluation(NamedTuple):
    time: float
    program: str
    key: bytes
    """The key of its measurement in the evaluation store."""
    outcome: str
    value: float
    cached: bool


class Journal:
    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.db = Database(path, _SCHEMA, FORMAT, _ADVICE, read_only)

    def note(self, **facts: str) -> None:
        """Set facts about the run, such as its state and stage."""
        self.db.each("INSERT OR REPLACE INTO facts VALUES (?, ?)", list(facts.items()))

    def facts(self) -> dict[str, str]:
        return dict(self.db.query("SELECT name, value FROM facts"))

    def remember(self, name: str, value: Any) -> None:
        """Keep what a resumed command will need."""
        self.db.query("INSERT OR REPLACE INTO memory VALUES (?, ?)", name, json.dumps(value))

    def recall(self, name: str, default: Any = None) -> Any:
        rows = self.db.query("SELECT value FROM memory WHERE name = ?", name)
        return self.db.parse(rows[0][0]) if rows else default

    def remember_once(self, name: str, value: Any) -> Any:
        """Keep a value unless the name has one already, and return the one that is kept."""
        self.db.query("INSERT OR IGNORE INTO memory VALUES (?, ?)", name, json.dumps(value))
        return self.recall(name)

    def count(self, stage: str, counts: Mapping[str, int]) -> None:
        add = "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT (stage, name) DO UPDATE SET value = value + ?"
        self.db.each(add, [(stage, name, value, value) for name, value in counts.items()])

    def counts(self) -> dict[str, Counter[str]]:
        stages: dict[str, Counter[str]] = {}
        for stage, name, value in self.db.query("SELECT stage, name, value FROM counts ORDER BY rowid"):
            stages.setdefault(stage, Counter())[name] = value
        return stages

    def evaluated(self, stage: str, trial: int | None, evaluations: Sequence[Evaluation]) -> None:
        rows = [(stage, trial, *each) for each in evaluations]
        self.db.each("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def record(self, trial: Trial) -> None:
        self.db.query("INSERT OR REPLACE INTO trials VALUES (?, ?)", trial.number, json.dumps(trial.to_json()))

    def trials(self) -> list[Trial]:
        rows = self.db.query("SELECT trial FROM trials ORDER BY number")
        return [Trial.from_json(self.db.parse(text)) for (text,) in rows]

    def event(self, kind: str, text: str) -> None:
        self.db.query("INSERT INTO events VALUES (?, ?, ?)", time.time(), kind, text)

    def events(self) -> list[dict[str, Any]]:
        rows = self.db.query("SELECT time, kind, text FROM events ORDER BY rowid")
        return [dict(zip(("time", "kind", "text"), row, strict=True)) for row in rows]

    def snapshot(self, stage: str, trial: int | None, step: int, figures: Mapping[str, float]) -> None:
        row = time.time(), stage, trial, step, json.dumps(figures)
        self.db.query("INSERT INTO snapshots VALUES (?, ?, ?, ?, ?)", *row)

    def latest_snapshot(self) -> dict[str, Any] | None:
        for *head, figures in self.db.query("SELECT * FROM snapshots ORDER BY rowid DESC LIMIT 1"):
            return dict(zip(("time", "stage", "trial", "step"), head, strict=True), figures=self.db.parse(figures))
        return None

    def add_result(self, folder: str, ratio: float, result: Mapping[str, Any]) -> None:
        self.db.query("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", folder, ratio, json.dumps(result))

    def result(self, folder: str) -> dict[str, Any] | None:
        rows = self.db.query("SELECT result FROM results WHERE folder = ?", folder)
        return self.db.parse(rows[0][0]) if rows else None

    def ratios(self) -> list[float]:
        """Return the ratios of the programs that deploy has finished."""
        return [ratio for (ratio,) in self.db.query("SELECT ratio FROM results")]
