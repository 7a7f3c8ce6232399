"""A day of one device's readings in a fixed amount of memory. Thinning keeps means and peaks."""

import threading
from array import array
from operator import add, itemgetter
from typing import NamedTuple

from accelmon.metering.trace import GAP, Series
from accelmon.telemetry.metrics import TRACED
from accelmon.telemetry.sample import Device

FINEST_S = 0.5
DEPTH_S = 86400

_TIERS = ((FINEST_S, 1200), (5, 1440), (60, 1440))  # seconds a bucket, and how many
_traced = itemgetter(*TRACED)
_INSTANT_S = 0.001  # the weight of a reading that bears the time of the one before


class Sums(NamedTuple):
    """Buckets, or columns. Each total is of readings times the seconds that they speak for."""

    totals: list[float]
    seconds: list[float]
    peaks: list[float]

    def join(self, other: "Sums") -> "Sums":
        return Sums(
            list(map(add, self.totals, other.totals)),
            list(map(add, self.seconds, other.seconds)),
            list(map(max, self.peaks, other.peaks)),
        )

    def series(self) -> Series:
        return Series(
            [t / s if s else GAP for t, s in zip(self.totals, self.seconds, strict=True)], self.peaks
        )


_NOTHING = (0.0, 0.0, GAP)  # as the fields of Sums


class _Ring:
    """Of one metric."""

    def __init__(self, step_s: float, size: int) -> None:
        self.step_s, self.size = step_s, size
        self.newest: int | None = None
        self._fields = [array("f", [nothing]) * size for nothing in _NOTHING]

    def put(self, start: float, end: float, mean: float, weight_s: float, peak: float) -> None:
        totals, seconds, peaks = self._fields
        first, last = int(start // self.step_s), int(end // self.step_s)
        if last != self.newest:
            for bucket in range(max(self.newest or 0, last - self.size) + 1, last + 1):
                slot = bucket % self.size
                totals[slot], seconds[slot], peaks[slot] = _NOTHING
            self.newest = last
        weight_s /= last - first + 1
        for bucket in range(max(first, last - self.size + 1), last + 1):
            slot = bucket % self.size
            totals[slot] += mean * weight_s
            seconds[slot] += weight_s
            if peak > peaks[slot]:
                peaks[slot] = peak

    def reaches(self, time: float) -> bool:
        return self.newest is None or time // self.step_s > self.newest - self.size

    def buckets(self, first: int, count: int) -> list[list[float]]:
        """As the fields of Sums."""
        newest = first - 1 if self.newest is None else self.newest
        start, stop = max(first, newest - self.size + 1), min(first + count, newest + 1)
        if start >= stop:
            return [[nothing] * count for nothing in _NOTHING]
        slot, length = start % self.size, stop - start
        wrapped = max(0, slot + length - self.size)
        return [
            [nothing] * (start - first)
            + (field[slot : slot + length] + field[:wrapped]).tolist()
            + [nothing] * (first + count - stop)
            for field, nothing in zip(self._fields, _NOTHING, strict=True)
        ]


class History:
    """One thread adds and another reads."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._lock = threading.Lock()
        self._start_over()

    def _start_over(self) -> None:
        self._rings: dict[str, list[_Ring]] = {}  # for each metric that has been read
        self._start = self._latest = float("nan")
        self._pace_s = float("inf")
        self._pending: list[tuple[float | None, ...]] = []  # of the newest bucket, which begins at `_start`
        self._pending_s = 0.0

    def has(self, key: str) -> bool:
        return key in self._rings

    def add(self, time: float, device: Device) -> None:
        with self._lock:
            if time < self._latest - 60:  # the clock was set back
                self._start_over()
            time = max(time, self._latest)
            waited_s = time - self._latest
            # Readings that come slowly but regularly join up. One that is late leaves a gap.
            joins = waited_s <= max(FINEST_S, 1.6 * max(self._interval_s, self._pace_s))
            if time // FINEST_S != self._latest // FINEST_S:
                self._settle()
                self._start = self._latest + FINEST_S if joins and waited_s > FINEST_S else time
            if waited_s > 0:
                self._pace_s = waited_s
            self._latest = time
            self._pending.append(_traced(device))
            self._pending_s += (waited_s if joins else min(self._interval_s, FINEST_S)) or _INSTANT_S

    def _settle(self) -> None:
        pending, self._pending = self._pending, []
        for key, readings in zip(TRACED, zip(*pending, strict=True), strict=False):
            if known := [value for value in readings if value is not None]:
                if key not in self._rings:
                    self._rings[key] = [_Ring(*tier) for tier in _TIERS]
                mean, weight_s = sum(known) / len(known), self._pending_s * len(known) / len(pending)
                for ring in self._rings[key]:
                    ring.put(self._start, self._latest, mean, weight_s, max(known))
        self._pending_s = 0.0

    def columns(self, key: str, end: float, step_s: float, count: int) -> Sums:
        """`count` steps, the last of which holds `end`."""
        first = int(end // step_s) - count + 1
        with self._lock:
            if self._start < (first + count) * step_s:
                self._settle()
            rings = self._rings.get(key) or [_Ring(step_s, 1)]
            ring = next((ring for ring in rings if ring.reaches(first * step_s)), rings[-1])
            if step_s < ring.step_s:
                wanted = [int((first + column) * step_s // ring.step_s) for column in range(count)]
                fields = ring.buckets(wanted[0], wanted[-1] - wanted[0] + 1)
                return Sums(*([field[bucket - wanted[0]] for bucket in wanted] for field in fields))
            each = int(step_s / ring.step_s)
            fields = ring.buckets(first * each, count * each)
        if each == 1:
            return Sums(*fields)
        totals, seconds, peaks = (zip(*[iter(field)] * each, strict=True) for field in fields)
        return Sums(list(map(sum, totals)), list(map(sum, seconds)), list(map(max, peaks)))
