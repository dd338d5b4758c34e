"""The evaluation store caches what any run has measured, keyed by content, so that nothing is compiled twice."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from supersonic.protocol import MachineFault, Measurement
from supersonic.protocol.folders import require_writable
from supersonic.storage import limits
from supersonic.storage.database import Database

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS evaluations (
    key BLOB PRIMARY KEY, measurement TEXT NOT NULL, stored REAL NOT NULL);
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL, stored REAL NOT NULL);
CREATE TABLE IF NOT EXISTS episodes (
    key BLOB PRIMARY KEY, program BLOB NOT NULL, ratio REAL NOT NULL, episode TEXT NOT NULL,
    stored REAL NOT NULL)
"""
FILE = "evaluations.sqlite"
_TABLES = ("evaluations", "embeddings", "episodes")
_WRITES_PER_TRIM = 200
"""The store's size is checked against its limit once in this many writes."""
SLOW_COMMITS, SLOW_SECONDS = 10, 0.005
"""A disk counts as slow, as on a network, if after this many commits every one took longer than this."""
MAX_PENDING_ENTRIES, GATHER_SECONDS = 100, 2.0
"""On a slow disk, entries are batched up to these limits, so that evaluations need not wait for each commit."""


def cache_folder() -> Path:
    return Path(os.environ.get("SUPERSONIC_CACHE") or user_cache_path("supersonic")).absolute()


def key(*parts: str) -> bytes:
    """Hash the parts into a key of the store."""
    return hashlib.sha256(json.dumps(parts).encode()).digest()


class Store:
    """Caches measurements, embeddings and episodes in one SQLite file, and drops the oldest when it grows too large."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder()
        self._limit, self._writes = limits.store_bytes(), itertools.count()
        advice = "It is a cache: remove it if it is damaged (supersonic clean), or move it with SUPERSONIC_CACHE."
        require_writable(self.folder, "SUPERSONIC_CACHE")
        self._db = Database(self.folder / FILE, _SCHEMA, FORMAT, advice)
        self._pending: dict[tuple[str, bytes], tuple[Any, ...]] = {}
        self._commits, self._last_commit, self._fastest_commit = 0, 0.0, math.inf
        self._lock = threading.RLock()

    def measurement(self, key: bytes) -> Measurement | None:
        text = self._find("evaluations", "measurement", key)
        try:
            return Measurement(**self._db.parse(text)) if text is not None else None
        except (ValueError, TypeError) as error:
            raise self._db.fault(error) from None

    def add_measurement(self, key: bytes, measurement: Measurement) -> None:
        text = json.dumps({name: value for name, value in asdict(measurement).items() if value or name != "sites"})
        self._add("evaluations", key, text)

    def embedding(self, key: bytes) -> bytes | None:
        return self._find("embeddings", "vector", key)

    def add_embedding(self, key: bytes, vector: bytes) -> None:
        self._add("embeddings", key, vector)

    def episode(self, key: bytes) -> dict[str, Any] | None:
        self._commit()
        rows = self._db.query("SELECT episode FROM episodes WHERE key = ?", key)
        return self._db.parse(rows[0][0]) if rows else None

    def add_episode(self, key: bytes, episode: dict[str, Any]) -> None:
        self._add("episodes", key, b"", 0, json.dumps(episode))  # Nothing reads the columns between.

    def size(self) -> int:
        """Return the number of bytes in use. Freed space stays in the file and is reused, so it is not counted."""
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def trim(self, limit: int) -> None:
        """Drop the oldest quarter of every table, repeatedly, until the rest fits in `limit` bytes."""
        while self.size() > limit:
            rows = {table: self._db.query(f"SELECT count(*) FROM {table}")[0][0] for table in _TABLES}
            if not any(rows.values()):
                break
            for table, count in rows.items():
                oldest = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT ?"
                self._db.query(f"DELETE FROM {table} WHERE rowid IN ({oldest})", count // 4 + 1 if limit else count)

    def compact(self) -> None:
        """Return the file's freed space to the file system."""
        self._db.query("VACUUM")

    def damage(self) -> str:
        """Return what SQLite's integrity check finds wrong with the file, or "". This reads the whole file."""
        return self._pragma("quick_check(1)").removesuffix("ok")

    def close(self) -> None:
        with contextlib.suppress(MachineFault):  # Entries that are lost will just be measured again.
            self._commit()
        self._db.close()

    def _pragma(self, name: str) -> Any:
        return self._db.query(f"PRAGMA {name}")[0][0]

    def _find(self, table: str, column: str, key: bytes) -> Any:
        """Look up a key in a table that has one value column, and return the value or `None`."""
        if pending := self._pending.get((table, key)):
            return pending[0]
        rows = self._db.query(f"SELECT {column} FROM {table} WHERE key = ?", key)
        return rows[0][0] if rows else None

    def _add(self, table: str, key: bytes, *values: Any) -> None:
        if next(self._writes) % _WRITES_PER_TRIM == 0:
            self.trim(self._limit)
        with self._lock:
            self._pending.setdefault((table, key), (*values, time.time()))
            slow = self._commits >= SLOW_COMMITS and self._fastest_commit > SLOW_SECONDS
            due = len(self._pending) >= MAX_PENDING_ENTRIES or time.monotonic() - self._last_commit >= GATHER_SECONDS
            if due or not slow:
                self._commit()

    def _commit(self) -> None:
        with self._lock:
            if not self._pending:
                return
            began = time.monotonic()
            with self._db.transaction():
                for (table, key), values in self._pending.items():
                    self._db.query(f"INSERT OR IGNORE INTO {table} VALUES (?{', ?' * len(values)})", key, *values)
            self._pending = {}
            self._last_commit = time.monotonic()
            self._commits += 1
            self._fastest_commit = min(self._fastest_commit, self._last_commit - began)
