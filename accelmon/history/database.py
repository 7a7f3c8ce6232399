"""The history's file: where it is, and its format."""

import sqlite3
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from accelmon.common.database import Format
from accelmon.common.folders import data_folder
from accelmon.common.machine import lasting_host_name

HOUR_S, DAY_S = 3600, 86400
SIZES = (5, 60, 300, HOUR_S)  # of cells, in seconds. Each reading goes into one of every size
FIGURE = struct.Struct("<3f")  # a metric in a cell: its total over time, the seconds of that, and its peak
# Kept like metrics, for their seconds: that a device was read, and that it told who held it.
READ, LISTED = "read", "listed"
_LOCK_TIMEOUT_S = 10.0

# Released entries never change. Times are Unix seconds.
_MIGRATIONS = [
    [
        "CREATE TABLE devices (number INTEGER PRIMARY KEY, lasting_name TEXT UNIQUE, id TEXT, name TEXT)",
        "CREATE TABLE users (number INTEGER PRIMARY KEY, name TEXT UNIQUE)",  # user 0 is an unknown one
        "CREATE TABLE metrics (place INTEGER PRIMARY KEY, key TEXT UNIQUE)",  # in a cell's figures, from 0
        # In the order that they were written in, each with the size of the finest cells that it still has.
        "CREATE TABLE hours (turn INTEGER PRIMARY KEY, start INTEGER UNIQUE, finest INTEGER)",
        """CREATE TABLE cells (size INTEGER, start INTEGER, device INTEGER, figures BLOB NOT NULL,
            PRIMARY KEY (size, start, device)) WITHOUT ROWID""",
        """CREATE TABLE held_minutes (start INTEGER, device INTEGER, user INTEGER, seconds REAL,
            activity INTEGER, memory INTEGER, PRIMARY KEY (start, device, user)) WITHOUT ROWID""",
        """CREATE TABLE held_hours (start INTEGER, device INTEGER, user INTEGER, seconds REAL, idle_s REAL,
            unclear_s REAL, memory INTEGER, PRIMARY KEY (start, device, user)) WITHOUT ROWID""",
        # Unbroken stretches of time: that a device was read, that a user held it, that a process was idle.
        "CREATE TABLE recorded (device INTEGER, start REAL, stop REAL)",
        "CREATE INDEX recorded_by_stop ON recorded (stop)",
        "CREATE TABLE holdings (device INTEGER, user INTEGER, command TEXT, start REAL, stop REAL)",
        "CREATE INDEX holdings_by_stop ON holdings (stop)",
        "CREATE TABLE idlers (device INTEGER, pid INTEGER, started REAL, start REAL, stop REAL)",
        "CREATE INDEX idlers_by_pid ON idlers (pid)",
    ],
]
_FORMAT = Format("history", _MIGRATIONS)


def history_path(suffix: str = ".sqlite") -> Path:
    return data_folder() / "history" / f"{lasting_host_name()}{suffix}"


def keep_private(path: Path) -> None:
    """Whatever the umask was, or a copy has made of them. SQLite gives a journal its file's mode."""
    for each, mode in ((path.parent, 0o700), (path, 0o600)):
        with suppress(OSError):  # not every file system has modes
            if stat.S_IMODE(each.stat().st_mode) != mode:
                each.chmod(mode)


@contextmanager
def reading() -> Iterator[sqlite3.Connection]:
    path = history_path()
    try:
        with _FORMAT.transaction(path, False, _LOCK_TIMEOUT_S) as database:
            yield database
    except (TypeError, ValueError, OverflowError) as error:  # SQLite does not notice damage inside a row
        raise _FORMAT.corrupt(path) from error


@contextmanager
def writing() -> Iterator[sqlite3.Connection]:
    keep_private(path := history_path())
    with _FORMAT.transaction(path, True, _LOCK_TIMEOUT_S) as database:
        yield database


def places(database: sqlite3.Connection) -> dict[str, int]:
    return dict(database.execute("SELECT key, place FROM metrics"))
