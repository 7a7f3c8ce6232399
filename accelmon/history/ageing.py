"""What keeps the file bounded.

Age is counted in the hours and days that have been written since, and not by the clock. So a clock that is
far out takes away no more than a right one would.
"""

import sqlite3
from collections.abc import Sequence

from accelmon.history.database import DAY_S, HOUR_S, SIZES
from accelmon.history.pieces import IDLE, UNCLEAR

KEPT_HOURS = {SIZES[0]: 25, SIZES[1]: 7 * 24 + 1}  # by the size of cell, with the hour under way
KEPT_DAYS = 31
MOST_STRETCHES = 20_000  # in each of the two tables
_SUM_UP = f"""INSERT INTO held_hours
    SELECT :start, device, user, sum(seconds), sum(seconds * (activity = {IDLE})),
        sum(seconds * (activity = {UNCLEAR})), max(memory)
    FROM held_minutes WHERE start >= :start AND start < :stop GROUP BY device, user
    ON CONFLICT (start, device, user) DO UPDATE SET seconds = seconds + excluded.seconds,
        idle_s = idle_s + excluded.idle_s, unclear_s = unclear_s + excluded.unclear_s,
        memory = coalesce(max(memory, excluded.memory), memory, excluded.memory)"""
_WITHIN = "start >= :start AND start < :stop"


def note_hours(database: sqlite3.Connection, written: Sequence[int]) -> None:
    """Those hours become the newest, and the others age."""
    run = database.execute
    if not written or list(written) == [
        h for (h,) in run("SELECT start FROM hours ORDER BY turn DESC LIMIT 1")
    ]:
        return
    for hour in written:
        finest = "coalesce((SELECT finest FROM hours WHERE start = :start), :size)"
        run(
            f"REPLACE INTO hours (start, finest) VALUES (:start, {finest})", {"start": hour, "size": SIZES[0]}
        )
    hours = [hour for (hour,) in run("SELECT start FROM hours ORDER BY turn DESC")]
    for size, kept in KEPT_HOURS.items():
        for hour in hours[kept:]:
            _coarsen(database, hour, size)
    for day in list(dict.fromkeys(hour // DAY_S * DAY_S for hour in hours))[KEPT_DAYS:]:
        _forget(database, day)


def _coarsen(database: sqlite3.Connection, hour: int, size: int) -> None:
    span = {"start": hour, "stop": hour + HOUR_S, "size": size, "next": SIZES[SIZES.index(size) + 1]}
    if database.execute(f"DELETE FROM cells WHERE size = :size AND {_WITHIN}", span).rowcount:
        database.execute("UPDATE hours SET finest = max(finest, :next) WHERE start = :start", span)
        database.execute(_SUM_UP, span)
        database.execute(f"DELETE FROM held_minutes WHERE {_WITHIN}", span)


def _forget(database: sqlite3.Connection, day: int) -> None:
    run, span = database.execute, {"start": day, "stop": day + DAY_S}
    run(f"DELETE FROM cells WHERE size IN {SIZES} AND {_WITHIN}", span)
    for table in ("hours", "held_minutes", "held_hours"):
        run(f"DELETE FROM {table} WHERE {_WITHIN}", span)
    for table in ("recorded", "holdings"):  # a stretch may jut a little out of its cells
        run(f"DELETE FROM {table} WHERE stop >= :start AND stop <= :stop + 1", span)
        run(f"UPDATE {table} SET start = :stop WHERE start >= :start - 1 AND start < :stop", span)
    used = " UNION ".join(f"SELECT user FROM {table}" for table in ("held_minutes", "held_hours", "holdings"))
    run(f"DELETE FROM users WHERE number NOT IN ({used})")


def thin_out(database: sqlite3.Connection, now: float) -> None:
    """Where there are too many stretches, those that are shortest for their age go."""
    for table in ("recorded", "holdings"):
        (count,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
        if count > MOST_STRETCHES:
            least = f"SELECT rowid FROM {table} ORDER BY (stop - start) / (abs(? - stop) + 1) LIMIT ?"
            spare = count - MOST_STRETCHES * 9 // 10
            database.execute(f"DELETE FROM {table} WHERE rowid IN ({least})", (now, spare))
