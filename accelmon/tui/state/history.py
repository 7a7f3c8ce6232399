"""A day of one device's readings in a fixed amount of memory. Thinning keeps means and peaks."""

import threading
from array import array
from itertools import groupby, pairwise
from operator import add, itemgetter
from typing import NamedTuple

from accelmon.metering.trace import GAP, Series
from accelmon.telemetry.metrics import TRACED
from accelmon.telemetry.sample import Device

FINEST_S = 0.5
DEPTH_S = 86400

_TIERS = ((FINEST_S, 1200), (5, 1440), (60, 1440))  # seconds a bucket, and how many
_BATCH_S = _TIERS[1][0]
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

    def put(self, start: float, end: float, total: float, weight_s: float, peak: float) -> None:
        totals, seconds, peaks = self._fields
        first, last = int(start // self.step_s), int(end // self.step_s)
        if self.newest is not None:
            for bucket in range(max(self.newest, last - self.size) + 1, last + 1):
                slot = bucket % self.size
                totals[slot], seconds[slot], peaks[slot] = _NOTHING
        self.newest = last
        count = last - first + 1
        for bucket in range(max(first, last - self.size + 1), last + 1):
            slot = bucket % self.size
            totals[slot] += total / count
            seconds[slot] += weight_s / count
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


class _Bucket(NamedTuple):
    """Of the finest. Slow readings reach back over several."""

    start: float
    end: float
    seconds: float  # that its readings speak for, in equal shares
    readings: list[Device]


def _follow_on(buckets: list[_Bucket]) -> bool:
    return all(after.start // FINEST_S - before.end // FINEST_S <= 1 for before, after in pairwise(buckets))


class History:
    """One thread adds and another reads. Readings are folded in batches, which costs less."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._lock = threading.Lock()
        self._start_over()

    def _start_over(self) -> None:
        self._rings: dict[str, list[_Ring]] = {}  # for each metric that has been read
        self._new: list[tuple[float, Device]] = []
        self._buckets: list[_Bucket] = []  # those that some metric has yet to take
        self._folded: dict[str, int] = {}  # how many of them each has taken
        self._newest = self._sorted = self._batch = float("nan")
        self._pace_s = float("inf")

    def has(self, key: str) -> bool:
        with self._lock:
            self._fold(key)
            return key in self._rings

    def add(self, time: float, device: Device) -> None:
        with self._lock:
            if time < self._newest - 60:  # the clock was set back
                self._start_over()
            self._newest = time = max(time, self._newest)
            if time // _BATCH_S != self._batch:
                for key in TRACED:
                    self._fold(key)
                self._buckets, self._folded, self._batch = [], {}, time // _BATCH_S
            self._new.append((time, device))

    def _sort_into_buckets(self) -> None:
        for _, readings in groupby(self._new, lambda reading: reading[0] // FINEST_S):
            start, seconds, devices = None, 0.0, []
            for time, device in readings:
                waited_s = time - self._sorted
                # Readings that come slowly but regularly join up. One that is late leaves a gap.
                joins = waited_s <= FINEST_S or waited_s <= 1.6 * max(self._interval_s, self._pace_s)
                if start is None:
                    start = self._sorted + FINEST_S if joins and waited_s > FINEST_S else time
                self._sorted, self._pace_s = time, waited_s if waited_s > 0 else self._pace_s
                seconds += (waited_s if joins else min(self._interval_s, FINEST_S)) or _INSTANT_S
                devices.append(device)
            self._buckets.append(_Bucket(start or 0.0, self._sorted, seconds, devices))
        self._new = []

    def _fold(self, key: str) -> None:
        self._sort_into_buckets()
        buckets, self._folded[key] = self._buckets[self._folded.get(key, 0) :], len(self._buckets)
        read, folds = itemgetter(key), []
        distinct = {read(device) for bucket in buckets for device in bucket.readings}
        if len(distinct) == 1 and _follow_on(buckets):  # most metrics stand still, or are not known
            start, end, seconds = buckets[0].start, buckets[-1].end, sum(bucket.seconds for bucket in buckets)
            buckets = [_Bucket(start, end, seconds, buckets[0].readings[:1])]
        for start, end, seconds, readings in buckets:
            if None in (values := list(map(read, readings))):
                values = [value for value in values if value is not None]
            if values:
                weight_s = seconds * len(values) / len(readings)
                folds.append((start, end, sum(values) / len(values) * weight_s, weight_s, max(values)))
        if folds:
            finest, *coarser = self._rings.get(key) or self._rings.setdefault(
                key, [_Ring(*t) for t in _TIERS]
            )
            for fold in folds:
                finest.put(*fold)
            for _, alike in groupby(folds, lambda fold: fold[0] // _BATCH_S):
                starts, ends, totals, weights, peaks = zip(*alike, strict=True)
                for ring in coarser:
                    ring.put(starts[0], ends[-1], sum(totals), sum(weights), max(peaks))

    def columns(self, key: str, end: float, step_s: float, count: int) -> Sums:
        """`count` steps, the last of which holds `end`."""
        first = int(end // step_s) - count + 1
        with self._lock:
            self._fold(key)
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
