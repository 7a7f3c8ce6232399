"""Adding pieces to the file. Only time that it does not have yet goes in, so any number may write."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from accelmon.common.text import printable
from accelmon.history.ageing import note_hours, thin_out
from accelmon.history.database import FIGURE, HOUR_S, SIZES, places
from accelmon.history.pieces import Piece
from accelmon.telemetry.sample import Device, lasting_name

MOST_USERS = 32  # of a card in an hour. Any more count as an unknown one
_TEXT_BYTES = 200
_SLIVER_S = 1.0  # a piece runs to the first reading in the next cell, and that little stays with it
_TOUCHING_S = 0.001
_SAME_HOLDING_S = 2.0 * SIZES[0]
_IDLERS_S = 120.0
_UNKNOWN = (0.0, 0.0, -math.inf)
_HOLD = """INSERT INTO held_minutes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (start, device, user) DO UPDATE SET
    seconds = seconds + excluded.seconds, activity = max(activity, excluded.activity),
    memory = coalesce(max(memory, excluded.memory), memory, excluded.memory)"""

_Figures = dict[int, tuple[float, float, float]]  # by place


def store(database: sqlite3.Connection, batches: Sequence[tuple[Device, Sequence[Piece]]]) -> None:
    known = places(database)
    for key in {key: None for _, pieces in batches for piece in pieces for key in piece.figures}:
        if key not in known:
            known[key] = len(known)
            database.execute("INSERT INTO metrics VALUES (?, ?)", (known[key], key))
    hours: dict[int, None] = {}
    for device, pieces in batches:
        hours |= dict.fromkeys(_Writer(database, known, device).add(pieces))
    if batches:
        now = max(pieces[-1].stop for _, pieces in batches)
        database.execute("DELETE FROM idlers WHERE abs(stop - ?) > ?", (now, _IDLERS_S))
        note_hours(database, list(hours))
        thin_out(database, now)


def _text(outside: str | None) -> str | None:
    return printable(outside).encode()[:_TEXT_BYTES].decode(errors="ignore") if outside else None


def _join(figures: _Figures, place: int, total: float, seconds: float, peak: float) -> None:
    had = figures.get(place, _UNKNOWN)
    figures[place] = had[0] + total, had[1] + seconds, peak if peak > had[2] else had[2]


def _in_cells(start: float, stop: float) -> Iterator[tuple[float, float]]:
    size = SIZES[0]
    edges = range(math.ceil((start + _SLIVER_S) / size) * size, math.ceil(stop - _SLIVER_S), size)
    return pairwise([start, *edges, stop])


class _Writer:
    """Of one device, in one transaction."""

    def __init__(self, database: sqlite3.Connection, known: Mapping[str, int], device: Device) -> None:
        self._run, self._places = database.execute, known
        name, row = lasting_name(device), (device["id"], _text(device["name"]))
        found = self._run("SELECT number, id, name FROM devices WHERE lasting_name = ?", (name,)).fetchone()
        if not found or tuple(found)[1:] != row:  # it is new, or has been renumbered
            added = self._run("REPLACE INTO devices VALUES (?, ?, ?, ?)", (found and found[0], name, *row))
            found = [added.lastrowid]
        self._device: int = found[0]
        self._cells: dict[tuple[int, int], _Figures] = {}
        self._users: dict[tuple[str | None, int], int] = {}

    def add(self, pieces: Sequence[Piece]) -> list[int]:
        """Returns the hours that it wrote in."""
        for piece in pieces:
            new = list(self._unrecorded(piece.start, piece.stop))
            for stretch in new:
                for start, stop in _in_cells(*stretch):
                    self._add_part(piece, (start + stop) / 2, (stop - start) / (piece.stop - piece.start))
            if new:
                self._extend("recorded", {}, piece.start, piece.stop)
                self._add_holdings(piece)
            for (pid, started), since in piece.idlers.items():
                self._extend("idlers", {"pid": pid, "started": started}, since, piece.stop)
        for (size, start), figures in self._cells.items():
            self._write_cell((size, start, self._device), figures)
        return [start for size, start in self._cells if size == HOUR_S]

    def _unrecorded(self, start: float, stop: float) -> Iterator[tuple[float, float]]:
        query = "SELECT start, stop FROM recorded WHERE stop > ? AND start < ? AND device = ? ORDER BY stop"
        for begins, ends in [*self._run(query, (start, stop, self._device)), (stop, stop)]:
            if begins > start:
                yield start, begins
            start = ends

    def _add_part(self, piece: Piece, time: float, share: float) -> None:
        for size in SIZES:
            figures = self._cells.setdefault((size, int(time // size) * size), {})
            for key, (total, seconds, peak) in piece.figures.items():
                _join(figures, self._places[key], total * share, seconds * share, peak)
        for user, held in piece.held.items():
            where = int(time // 60) * 60, self._device, self._user(user, time)
            self._run(_HOLD, (*where, held.seconds * share, held.activity, held.memory))

    def _add_holdings(self, piece: Piece) -> None:
        for user, held in piece.held.items():
            who = {"user": self._user(user, piece.start), "command": _text(held.command)}
            self._extend("holdings", who, held.start, held.stop, _SAME_HOLDING_S)

    def _user(self, name: str | None, time: float) -> int:
        key = name, hour = _text(name), int(time // HOUR_S) * HOUR_S
        if name and key not in self._users:
            query = "SELECT DISTINCT user FROM held_minutes WHERE start >= ? AND start < ? AND device = ?"
            present = {user for (user,) in self._run(query, (hour, hour + HOUR_S, self._device))}
            present |= {user for (_, then), user in self._users.items() if then == hour}
            found = self._run("SELECT number FROM users WHERE name = ?", (name,)).fetchone()
            if len(present - {0}) >= MOST_USERS and not (found and found[0] in present):
                found = [0]
            found = found or [self._run("INSERT INTO users (name) VALUES (?)", (name,)).lastrowid]
            self._users[key] = found[0]
        return self._users.get(key, 0)

    def _extend(
        self, table: str, who: Mapping[str, object], start: float, stop: float, slack_s: float = _TOUCHING_S
    ) -> None:
        """Adds a stretch of time, joined to those that it touches."""
        who = {"device": self._device, **who}
        same = " AND ".join(f"{column} IS ?" for column in who)
        query = f"SELECT rowid, start, stop FROM {table} WHERE {same} AND stop >= ? AND start <= ?"
        rows = self._run(query, (*who.values(), start - slack_s, stop + slack_s)).fetchall()
        for number, begins, ends in rows:
            start, stop = min(start, begins), max(stop, ends)
            self._run(f"DELETE FROM {table} WHERE rowid = ?", (number,))
        self._run(f"INSERT INTO {table} VALUES ({'?, ' * len(who)}?, ?)", (*who.values(), start, stop))

    def _write_cell(self, where: tuple[int, int, int], figures: _Figures) -> None:
        query = "SELECT figures FROM cells WHERE size = ? AND start = ? AND device = ?"
        for (packed,) in self._run(query, where).fetchall():
            for place, figure in enumerate(FIGURE.iter_unpack(packed)):
                _join(figures, place, *figure)
        packed = b"".join([FIGURE.pack(*figures.get(place, _UNKNOWN)) for place in range(max(figures) + 1)])
        self._run("REPLACE INTO cells VALUES (?, ?, ?, ?)", (*where, packed))
