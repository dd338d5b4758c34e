"""The evaluation store: what any run has measured, by content, so that nothing is compiled twice."""

import hashlib
import itertools
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from platformdirs import user_cache_path

from supersonic import limits
from supersonic.protocol import Measurement
from supersonic.runs.database import Database

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS evaluations (
    key BLOB PRIMARY KEY, measurement TEXT NOT NULL, stored REAL NOT NULL);
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL, stored REAL NOT NULL);
CREATE TABLE IF NOT EXISTS episodes (
    key BLOB PRIMARY KEY, program BLOB NOT NULL, ratio REAL NOT NULL, episode TEXT NOT NULL,
    stored REAL NOT NULL);
CREATE INDEX IF NOT EXISTS best_episodes ON episodes (program, ratio)
"""
FILE = "evaluations.sqlite"
_TABLES = ("evaluations", "embeddings", "episodes")
_WRITES = 200
"""Between two looks at the size."""


@dataclass(frozen=True)
class Transition:
    action: str
    ratio: float | None
    """How many times better the action made the candidate. `None` if the result failed."""
    costs: dict[str, float]
    """The same for each cost that the task measures."""


@dataclass(frozen=True)
class Recording:
    """An episode as it happened."""

    start: tuple[str, ...]
    """The actions that led from the task's start to where the episode began."""
    transitions: tuple[Transition, ...]
    ratio: float

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(tuple(data["start"]), tuple(Transition(**each) for each in data["transitions"]), data["ratio"])


def cache_folder() -> Path:
    return Path(os.environ.get("SUPERSONIC_CACHE") or user_cache_path("supersonic")).absolute()


def key(*parts: str) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder()
        self._limit, self._writes = limits.store_bytes(), itertools.count()
        advice = "It is a cache: remove it if it is damaged (supersonic clean), or move it with SUPERSONIC_CACHE."
        self._db = Database(self.folder / FILE, _SCHEMA, FORMAT, advice)

    def measurement(self, key: bytes) -> Measurement | None:
        rows = self._db.query("SELECT measurement FROM evaluations WHERE key = ?", key)
        try:
            return Measurement(**json.loads(rows[0][0])) if rows else None
        except (ValueError, TypeError) as error:
            raise self._db.fault(error) from None

    def add_measurement(self, key: bytes, measurement: Measurement) -> None:
        text = json.dumps(asdict(measurement))
        self._add("evaluations", key, text)

    def embedding(self, key: bytes) -> bytes | None:
        rows = self._db.query("SELECT vector FROM embeddings WHERE key = ?", key)
        return rows[0][0] if rows else None

    def add_embedding(self, key: bytes, vector: bytes) -> None:
        self._add("embeddings", key, vector)

    def best_episodes(self, program: bytes, count: int) -> list[Recording]:
        ask = "SELECT episode FROM episodes WHERE program = ? ORDER BY ratio DESC, key LIMIT ?"
        return [Recording.from_json(json.loads(text)) for (text,) in self._db.query(ask, program, count)]

    def add_episode(self, program: bytes, episode: Recording) -> None:
        text = json.dumps(asdict(episode))
        self._add("episodes", key(program.hex(), text), program, episode.ratio, text)

    def size(self) -> int:
        """Bytes in use. Space that was freed stays in the file, and is used again."""
        pages, free, each = (
            self._db.query(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * each

    def trim(self, limit: int) -> None:
        """Drop the oldest quarter of every table, until the rest fits."""
        while self.size() > limit:
            rows = {table: self._db.query(f"SELECT count(*) FROM {table}")[0][0] for table in _TABLES}
            if not any(rows.values()):
                break
            for table, count in rows.items():
                oldest = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT ?"
                self._db.query(f"DELETE FROM {table} WHERE rowid IN ({oldest})", count // 4 + 1 if limit else count)

    def compact(self) -> None:
        self._db.query("VACUUM")
        self._db.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def damage(self) -> str:
        """What is wrong with the file, if anything. This reads all of it."""
        return self._db.query("PRAGMA quick_check(1)")[0][0].removesuffix("ok")

    def close(self) -> None:
        self._db.close()

    def _add(self, table: str, *values: Any) -> None:
        if next(self._writes) % _WRITES == 0:
            self.trim(self._limit)
        self._db.query(f"INSERT OR IGNORE INTO {table} VALUES ({'?, ' * len(values)}?)", *values, time.time())
