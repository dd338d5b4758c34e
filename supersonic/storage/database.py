"""A `Database` is a versioned SQLite file that threads, processes and machines can share.

It uses a rollback journal, which needs only the file system's locks. A write-ahead log needs memory that all users of
the file share, so it is not safe on a network file system, where home folders often are.
"""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from supersonic.protocol import BadInput, MachineFault
from supersonic.storage.files import check_format, parse

BUSY_SECONDS = 60
_WRITE_AHEAD_VERSIONS = b"\2\2"
"""Bytes 18 and 19 of a file that uses a write-ahead log, as those of earlier releases do."""


class InUse(MachineFault):
    """Another command has the file locked. The file is not damaged."""


class Database:
    """Opens or creates a SQLite file of format `version`, and reports SQLite's errors as `MachineFault`.

    `advice` is added to the message if the file cannot be used.
    """

    def __init__(self, path: Path, schema: str, version: int, advice: str = "", read_only: bool = False) -> None:
        self._path, self._advice = path, advice
        self._lock = threading.RLock()
        try:
            self._db = self._open_to_read(schema, version) if read_only else self._open_to_write(schema, version)
        except (OSError, sqlite3.Error) as error:
            raise self.fault(error) from error

    def query(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self.fault(error) from error

    def parse(self, text: str) -> Any:
        """Parse the JSON in a column."""
        try:
            return parse(json.loads, text)
        except ValueError as error:
            raise self.fault(error) from None

    def each(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run a statement once for each row, in one transaction."""
        if rows:
            with self.transaction():
                self._db.executemany(statement, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Group several writes into one atomic commit, which waits for the disk once. Transactions may be nested."""
        try:
            with self._lock:
                if self._db.in_transaction:
                    yield
                else:
                    with self._db:
                        self._db.execute("BEGIN IMMEDIATE")
                        yield
        except sqlite3.Error as error:
            raise self.fault(error) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def fault(self, error: Exception) -> MachineFault:
        """Return the exception to raise for an error in using the file."""
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return InUse(f"{self._path} is in use by another command, perhaps of an earlier release: let that end")
        return MachineFault(f"{self._path} cannot be used: {error}. {self._advice}".strip())

    def _connect(self, parameters: str = "") -> sqlite3.Connection:
        address = f"{self._path.absolute().as_uri()}?{parameters}"
        return sqlite3.connect(address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _open_to_write(self, schema: str, version: int) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):
            self._prepare(schema, version)
        return self._connect()

    def _open_to_read(self, schema: str, version: int) -> sqlite3.Connection:
        """Open the file without writing to it or beside it. One that is missing or has no tables reads as empty."""
        if self._path.exists():
            with open(self._path, "rb") as file:
                wants_log = file.read(20).endswith(_WRITE_AHEAD_VERSIONS)
            # SQLite would create the log that such a file lacks, unless it is told that nobody writes the file.
            db = self._connect("immutable=1" if wants_log and not Path(f"{self._path}-wal").exists() else "mode=ro")
            if self._format(db, version):
                return db
            db.close()
        db = self._connect("mode=memory")
        db.executescript(schema)
        return db

    def _format(self, db: sqlite3.Connection, version: int) -> int:
        """Return the file's format, which is 0 if it is new. Refuse any other than `version`."""
        found = db.execute("PRAGMA user_version").fetchall()[0][0]
        check_format(self._path, found, version)
        if found not in (0, version):
            raise BadInput(f"{self._path} has format {found}, which is too old: this SuperSonic reads {version}")
        return found

    def _prepare(self, schema: str, version: int) -> None:
        """Check the format, fold in any write-ahead log of an earlier release, and give a new file its tables."""
        with contextlib.closing(self._connect()) as db:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # So that such a log is read without shared memory.
            found = self._format(db, version)
            db.execute("PRAGMA journal_mode = DELETE").fetchall()
        if found == 0:  # The file is new. The caller's file lock keeps other processes from creating the tables too.
            with contextlib.closing(self._connect()) as db:
                db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
