"""A versioned SQLite file that threads and processes share."""

import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from supersonic.protocol import MachineFault
from supersonic.runs.files import check_format


class Database:
    def __init__(self, path: Path, schema: str, version: int, advice: str = "") -> None:
        self._path, self._advice = path, advice
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self.fault(error) from error
        found = self.query("PRAGMA user_version")[0][0]
        check_format(path, found, version)
        if found < version:  # Each format so far only adds tables, so its schema is its migration too.
            # Changing the journal mode does not wait for other connections as a write does.
            with FileLock(f"{path}.lock"):
                self.query("PRAGMA journal_mode = WAL")
                for statement in (*schema.split(";"), f"PRAGMA user_version = {version}"):
                    self.query(statement)
        self.query("PRAGMA synchronous = NORMAL")

    def query(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self.fault(error) from error

    def each(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run a statement for all of the rows, or for none."""
        try:
            with self._lock, self._db:
                if rows:
                    self._db.execute("BEGIN IMMEDIATE")
                    self._db.executemany(statement, rows)
        except sqlite3.Error as error:
            raise self.fault(error) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def fault(self, error: Exception) -> MachineFault:
        return MachineFault(f"{self._path} cannot be used: {error}. {self._advice}".strip())
