"""An SQLite file of ours: its format's number, its transactions and its failures.

It has a rollback journal, because home folders on clusters are on NFS, where WAL is unsafe.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from accelmon.common.errors import AccelmonError
from accelmon.common.folders import make_private

_ELSEWHERE = "or set ACCELMON_HOME to another folder"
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
}
_DAMAGE = ("malformed", "not a database", "no such")


class StoreError(AccelmonError):
    pass


class CorruptError(StoreError):
    pass


class NewerFormatError(StoreError):
    pass


class Format(NamedTuple):
    noun: str  # what the user calls such a file
    migrations: Sequence[Sequence[str]]  # entry N takes a file from format N to N + 1

    def corrupt(self, path: Path) -> CorruptError:
        return CorruptError(
            f"The {self.noun} {path} is corrupt, or is no accelmon {self.noun}. "
            "It was left as it is: move it away to start a new one."
        )

    @contextmanager
    def transaction(self, path: Path, write: bool, timeout_s: float) -> Iterator[sqlite3.Connection]:
        """A connection of its own, so that any thread may call. Reading never creates the file."""
        try:
            if write:
                make_private(path.parent)
                _create_private(path)
            target = path if write or (path.exists() and path.stat().st_size) else ":memory:"
            with closing(sqlite3.connect(target, timeout=timeout_s, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                # Or one row of bad text would fail them all.
                database.text_factory = lambda data: data.decode("utf-8", "replace")
                database.execute("PRAGMA foreign_keys = ON")
                self._upgrade(database, path)
                # A plain BEGIN that later writes fails at once if another writer got in between.
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
                database.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            words = (error.strerror if isinstance(error, OSError) else None) or str(error)
            cause = next((cause for sign, cause in _CAUSES.items() if sign in words.lower()), None)
            if not cause and isinstance(error, sqlite3.Error) and any(sign in words for sign in _DAMAGE):
                raise self.corrupt(path) from error
            cause = cause or f"cannot be used ({words}). Check that path, {_ELSEWHERE}"
            raise StoreError(f"The {self.noun} {path} {cause}.") from error

    def _number_of(self, database: sqlite3.Connection, path: Path) -> int:
        version: int = database.execute("PRAGMA user_version").fetchall()[0][0]
        if version > len(self.migrations):
            raise NewerFormatError(
                f"The {self.noun} {path} has format {version}, from a newer accelmon; this one reads up to "
                f"{len(self.migrations)}. It was left as it is: upgrade accelmon, {_ELSEWHERE}."
            )
        return version

    def _upgrade(self, database: sqlite3.Connection, path: Path) -> None:
        if self._number_of(database, path) == len(self.migrations):
            return
        database.execute("BEGIN IMMEDIATE")
        version = self._number_of(database, path)  # again, now that no other process can be upgrading
        if version <= 0 and database.execute("SELECT 1 FROM sqlite_master").fetchall():
            raise self.corrupt(path)
        for migration in self.migrations[version:]:
            for statement in migration:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(self.migrations)}")
        database.execute("COMMIT")


def _create_private(path: Path) -> None:
    # SQLite would make it readable by all. An existing file is not opened: closing it would drop the
    # locks that this process's other threads hold.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
