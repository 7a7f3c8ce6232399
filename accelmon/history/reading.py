"""Looking back. With no file the answers are empty; other trouble raises an AccelmonError."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from accelmon.history.database import FIGURE, HOUR_S, SIZES, places, reading
from accelmon.history.pieces import IDLE, WORKING, activity
from accelmon.telemetry.sample import Device, Process, Sample, lasting_name

MOST_HOLDINGS = 400
WRITER_DELAY_S = 60.0  # a screen may take this long to write what a recorder that has ended did not
_SLACK_S = 5.0  # a sampler takes a while to start, and does not list the processes at every reading

Idleness = dict[tuple[str, int, float | None], float]


class Column(NamedTuple):
    mean: float
    peak: float
    seconds: float  # of the step, that readings cover


class Holding(NamedTuple):
    device: str  # its lasting name
    user: str | None
    command: str | None
    start: float
    end: float


def cells(
    database: sqlite3.Connection, key: str, start: float, stop: float, step_s: float
) -> Iterator[tuple[int, int, int, float, float, float]]:
    """Device, start, size and figure of the fewest cells that tell steps apart, as far as any still do."""
    if (place := places(database).get(key)) is None:
        return
    wanted = max((size for size in SIZES if step_s % size == 0), default=SIZES[0])
    hours = "SELECT start, finest FROM hours WHERE start > ? AND start < ?"
    query = """SELECT device, start, substr(figures, ?, ?) FROM cells
        WHERE size = ? AND start >= ? AND start > ? AND start < ?"""
    for hour, finest in database.execute(hours, (start - HOUR_S, stop)).fetchall():
        low, high = max(start, hour), min(stop, hour + HOUR_S)
        size = max(
            each for each in SIZES if each <= finest or not (wanted % each or low % each or high % each)
        )
        part = place * FIGURE.size + 1, FIGURE.size
        for device, time, packed in database.execute(query, (*part, size, hour, low - size, high)):
            if len(packed) == FIGURE.size and (figure := FIGURE.unpack(packed))[1] > 0:
                yield device, time, size, figure[0], figure[1], figure[2]


def _overlaps(start: float, stop: float, step_s: float, count: int) -> Iterator[tuple[int, float]]:
    """The columns that a stretch lies in, with its seconds in each. The first column begins at 0."""
    for column in range(max(0, math.floor(start / step_s)), min(count, math.ceil(stop / step_s))):
        yield column, min(stop, (column + 1) * step_s) - max(start, column * step_s)


@dataclass(slots=True)
class _Sum:
    """Of one column."""

    total: float = 0.0
    weight: float = 0.0
    peak: float = 0.0
    known_s: float = 0.0  # in the cells that it touches
    recorded_s: float = 0.0  # in itself

    def column(self) -> Column | None:
        if not (self.weight > 0 and self.recorded_s > 0 and math.isfinite(self.total + self.peak)):
            return None
        mean = max(0.0, self.total / self.weight)
        # An energy counter knows of bursts that fell between the readings of power.
        return Column(mean, max(mean, self.peak), min(self.known_s, self.recorded_s))


def read_columns(
    key: str, step_s: float, first: int, count: int, until: float
) -> dict[str, list[Column | None]]:
    """By lasting name. Column i covers Unix time from `(first + i) * step_s`, and None is a gap."""
    start, stop = first * step_s, min((first + count) * step_s, until)
    sums: dict[int, list[_Sum]] = defaultdict(lambda: [_Sum() for _ in range(count)])
    with reading() as database:
        for device, time, size, total, seconds, peak in cells(database, key, start, stop, step_s):
            for column, overlap_s in _overlaps(time - start, time + size - start, step_s, count):
                so_far = sums[device][column]
                so_far.total += total * overlap_s / size
                so_far.weight += seconds * overlap_s / size
                so_far.peak = max(so_far.peak, peak)
                so_far.known_s += seconds
        # A cell says how much of it was recorded, and these say which part.
        query = "SELECT device, start, min(stop, :stop) FROM recorded WHERE stop > :start AND start < :stop"
        for device, begins, ends in database.execute(query, {"start": start, "stop": stop}):
            for column, overlap_s in _overlaps(begins - start, ends - start, step_s, count):
                sums[device][column].recorded_s += overlap_s
        names = database.execute("SELECT number, lasting_name FROM devices").fetchall()
    return {name: [each.column() for each in sums[device]] for device, name in names if device in sums}


def read_holdings(start: float, end: float) -> list[Holding]:
    """The longest of those that overlap that time, in order of their starts."""
    query = """SELECT lasting_name, users.name, command, start, stop FROM holdings
        JOIN devices ON device = devices.number LEFT JOIN users ON user = users.number
        WHERE stop > ? AND start < ? ORDER BY stop - start DESC LIMIT ?"""
    with reading() as database:
        found = [Holding(*row) for row in database.execute(query, (start, end, MOST_HOLDINGS))]
        return sorted(found, key=lambda holding: holding.start)


class _Since(float):
    """It also knows the latest time at which the live readings have dated the same idleness."""

    latest: float

    def __new__(cls, time: float, latest: float) -> "_Since":
        since = super().__new__(cls, time)
        since.latest = latest
        return since


def read_idleness(now: float) -> Idleness:
    """Since when each process has been idle, of those that were watched without a gap up to about now."""
    query = """SELECT lasting_name, pid, started, start FROM idlers JOIN devices ON device = number
        WHERE stop >= :early AND stop <= :late AND stop >= (
            SELECT max(stop) FROM recorded WHERE device = number AND stop >= :early AND stop <= :late)"""
    with reading() as database:
        rows = database.execute(query, {"early": now - WRITER_DELAY_S, "late": now + WRITER_DELAY_S})
        return {(name, pid, started): _Since(since, now) for name, pid, started, since in rows}


def confirmed(idleness: Idleness, now: float) -> Idleness:
    """What still holds of an earlier read, now that the seconds just before that one have been written."""
    return {
        key: _Since(max(since, earlier), earlier.latest)
        for key, since in read_idleness(now).items()
        if isinstance(earlier := idleness.get(key), _Since)
    }


def with_idleness(sample: Sample, idleness: Idleness) -> Sample:
    """Lengthens `idle_s` by what the history saw. Takes out of `idleness` those that have worked since."""
    if not idleness or (now := sample["time"]) is None:
        return sample
    devices = [card.copy() for card in sample["devices"]]
    for card in devices:
        if card["processes"]:
            card["processes"] = [_lengthened(process, card, now, idleness) for process in card["processes"]]
    return {**sample, "devices": devices}


def _lengthened(process: Process, card: Device, now: float, idleness: Idleness) -> Process:
    key = lasting_name(card), process["pid"], process["started"]
    if (since := idleness.get(key)) is None:
        return process
    doing, idle_s = activity(process, card), process["idle_s"] or 0.0
    # Work between two calls shows only in that the live idleness began later than it had.
    if doing == WORKING or now - idle_s > getattr(since, "latest", math.inf) + _SLACK_S:
        del idleness[key]
    elif doing == IDLE:
        idleness[key] = _Since(since, now - idle_s)
        return {**process, "idle_s": round(max(idle_s, now - since), 1)}
    return process
