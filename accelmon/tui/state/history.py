"""A day of one device's readings in a fixed amount of memory. Thinning keeps the peaks."""

import threading
from array import array
from operator import itemgetter

from accelmon.telemetry.metrics import TRACED
from accelmon.telemetry.sample import Device
from accelmon.tui.drawing.charts import GAP

FINEST_S = 0.5
DEPTH_S = 86400

_TIERS = ((FINEST_S, 1200), (5, 1440), (60, 1440))  # seconds a bucket, and how many
_traced = itemgetter(*TRACED)
_KEYS = len(TRACED)
_EMPTY = array("f", [GAP] * _KEYS)


class _Ring:
    def __init__(self, step_s: float, size: int) -> None:
        self.step_s, self.size = step_s, size
        self.newest: int | None = None
        self._values = _EMPTY * size

    def put(self, start: float, end: float, readings: "array[float]") -> None:
        first, last = int(start // self.step_s), int(end // self.step_s)
        newest = first - 1 if self.newest is None else self.newest
        if first <= newest:
            slot = self._slot(newest)
            self._values[slot] = array("f", map(max, self._values[slot], readings))
        for bucket in range(max(newest, last - self.size) + 1, last + 1):
            self._values[self._slot(bucket)] = readings if bucket >= first else _EMPTY
        self.newest = last

    def _slot(self, bucket: int) -> slice:
        offset = bucket % self.size * _KEYS
        return slice(offset, offset + _KEYS)

    def reaches(self, time: float) -> bool:
        return self.newest is None or time // self.step_s > self.newest - self.size

    def buckets(self, key: int, first: int, count: int) -> list[float]:
        newest = self.newest
        if newest is None:
            return [GAP] * count
        start, stop = max(first, newest - self.size + 1), min(first + count, newest + 1)
        if start >= stop:
            return [GAP] * count
        offset, length = start % self.size * _KEYS + key, (stop - start) * _KEYS
        held = self._values[offset : offset + length : _KEYS]
        held += self._values[key : length - len(held) * _KEYS : _KEYS]  # what wrapped round
        return [GAP] * (start - first) + held.tolist() + [GAP] * (first + count - stop)


class History:
    """One thread adds and another reads."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._lock = threading.Lock()
        self._start_over()

    def _start_over(self) -> None:
        self._rings = [_Ring(*tier) for tier in _TIERS]
        self._start = self._latest = float("nan")
        self._pace_s = float("inf")
        self._pending: list[tuple[float | None, ...]] = []  # of the newest bucket, which begins at `_start`

    def add(self, time: float, device: Device) -> None:
        with self._lock:
            if time < self._latest - 60:  # the clock was set back
                self._start_over()
            time = max(time, self._latest)
            waited_s = time - self._latest
            if time // FINEST_S != self._latest // FINEST_S:
                self._settle()
                # Readings that come slowly but regularly join up. One that is late leaves a gap.
                joins = FINEST_S < waited_s <= 1.6 * max(self._interval_s, self._pace_s)
                self._start = self._latest + FINEST_S if joins else time
            if waited_s > 0:
                self._pace_s = waited_s
            self._latest = time
            self._pending.append(_traced(device))

    def _settle(self) -> None:
        if self._pending:
            known = (
                [value for value in values if value is not None]
                for values in zip(*self._pending, strict=True)
            )
            peaks = array("f", [max(values, default=GAP) for values in known])
            self._pending = []
            for ring in self._rings:
                ring.put(self._start, self._latest, peaks)

    def columns(self, key: str, end: float, step_s: float, count: int) -> list[float]:
        """The peak in each of `count` steps, the last of which holds `end`."""
        first, place = int(end // step_s) - count + 1, TRACED.index(key)
        with self._lock:
            self._settle()
            ring = next((ring for ring in self._rings if ring.reaches(first * step_s)), self._rings[-1])
            if step_s < ring.step_s:
                wanted = [int((first + column) * step_s // ring.step_s) for column in range(count)]
                held = ring.buckets(place, wanted[0], wanted[-1] - wanted[0] + 1)
                return [held[bucket - wanted[0]] for bucket in wanted]
            each = int(step_s / ring.step_s)
            held = ring.buckets(place, first * each, count * each)
        return held if each == 1 else list(map(max, *(held[offset::each] for offset in range(each))))
