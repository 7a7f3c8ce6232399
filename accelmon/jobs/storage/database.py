"""The SQLite file: its format, its transactions and its failures."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from accelmon.common.errors import AccelmonError
from accelmon.common.folders import make_private

LOCK_TIMEOUT_S = 30.0
MOMENT_S = 0.2

# Entry N takes a file from format N to N + 1. Released entries never change.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, uuid TEXT NOT NULL UNIQUE, name TEXT, host TEXT NOT NULL,
            status TEXT NOT NULL, cases INTEGER NOT NULL, kind TEXT NOT NULL, title TEXT NOT NULL,
            created REAL NOT NULL, machine TEXT NOT NULL, pid INTEGER, pid_started REAL, plan TEXT)""",
        "CREATE INDEX jobs_by_status ON jobs (status)",
        """CREATE TABLE results (
            id INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
            place INTEGER NOT NULL, finished INTEGER NOT NULL, record TEXT NOT NULL, UNIQUE (job, place))""",
        """CREATE TABLE evidence (
            result INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE, packed BLOB NOT NULL)""",
    ],
]

_ELSEWHERE = "or set ACCELMON_HOME to another folder"
_CORRUPT = "is corrupt, or is no accelmon store. It was left as it is: move it away to start a new one"
_READ_ONLY = f"is read-only. Check its permissions and its folder's, {_ELSEWHERE}"
_FULL = f"cannot be written: the disk is full or failing. Free some space, {_ELSEWHERE}"
# Python 3.10 has no error codes, so SQLite's own words are matched.
_CAUSES = {
    "locked": "is locked by another program. Close that, then try again",
    "full": _FULL,
    "disk i/o": _FULL,
    "no space": _FULL,
    "quota": _FULL,
    "readonly": _READ_ONLY,
    "read-only": _READ_ONLY,
    "permission": _READ_ONLY,
    "malformed": _CORRUPT,
    "not a database": _CORRUPT,
    "no such": _CORRUPT,
}


class StoreError(AccelmonError):
    pass


def corrupt(path: Path) -> StoreError:
    return StoreError(f"The store {path} {_CORRUPT}.")


@contextmanager
def transaction(path: Path, write: bool = False, patient: bool = True) -> Iterator[sqlite3.Connection]:
    """A connection of its own, so that any thread may call. Reading never creates the file."""
    try:
        if write:
            make_private(path.parent)
            _create_private(path)
        target = path if write or (path.exists() and path.stat().st_size) else ":memory:"
        timeout = LOCK_TIMEOUT_S if patient else MOMENT_S
        with closing(sqlite3.connect(target, timeout=timeout, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            # Or one row of bad text would fail them all.
            database.text_factory = lambda data: data.decode("utf-8", "replace")
            database.execute("PRAGMA foreign_keys = ON")
            _upgrade(database, path)
            # A plain BEGIN that later writes fails at once if another writer got in between.
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        words = (error.strerror if isinstance(error, OSError) else None) or str(error)
        other = f"cannot be used ({words}). Check that path, {_ELSEWHERE}"
        cause = next((cause for sign, cause in _CAUSES.items() if sign in words.lower()), other)
        raise StoreError(f"The store {path} {cause}.") from error


def _create_private(path: Path) -> None:
    # SQLite would make it readable by all. An existing file is not opened: closing it would drop the
    # locks that this process's other threads hold.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _format_of(database: sqlite3.Connection, path: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchall()[0][0]
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store {path} has format {version}, from a newer accelmon; this one reads up to "
            f"{len(MIGRATIONS)}. It was left as it is: upgrade accelmon, {_ELSEWHERE}."
        )
    return version


def _upgrade(database: sqlite3.Connection, path: Path) -> None:
    if _format_of(database, path) == len(MIGRATIONS):
        return
    database.execute("BEGIN IMMEDIATE")
    version = _format_of(database, path)  # again, now that no other process can be upgrading
    if version <= 0 and database.execute("SELECT 1 FROM sqlite_master").fetchall():
        raise corrupt(path)
    for migration in MIGRATIONS[version:]:
        for statement in migration:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    database.execute("COMMIT")
