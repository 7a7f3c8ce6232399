"""The store's SQLite file: its format and its transactions."""

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

from accelmon.common.database import Format
from accelmon.common.database import StoreError as StoreError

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


def corrupt(path: Path) -> StoreError:
    return Format("store", MIGRATIONS).corrupt(path)


def transaction(
    path: Path, write: bool = False, patient: bool = True
) -> AbstractContextManager[sqlite3.Connection]:
    return Format("store", MIGRATIONS).transaction(path, write, LOCK_TIMEOUT_S if patient else MOMENT_S)
