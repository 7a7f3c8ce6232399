"""A day of one device's readings in a fixed amount of memory. Thinning keeps the peaks."""

from array import array

from accelmon.runs.records import TRACED
from accelmon.telemetry.sample import Device
from accelmon.tui.drawing.charts import GAP

FINEST_S = 0.5
DEPTH_S = 86400

_TIERS = ((FINEST_S, 1200), (5, 1440), (60, 1440))  # seconds a bucket, and how many
_KEYS = len(TRACED)
_EMPTY = array("f", [GAP] * _KEYS)


class _Ring:
    def __init__(self, step_s: float, size: int) -> None:
        self.step_s, self.size = step_s, size
        self.newest: int | None = None
        self._values = _EMPTY * size

    def put(self, start: float, end: float, readings: "array[float]") -> None:
        last = int(end // self.step_s)
        oldest = last - self.size + 1
        if self.newest is not None:
            for bucket in range(max(self.newest + 1, oldest), last + 1):
                self._values[self._slot(bucket)] = _EMPTY
        self.newest = last
        for bucket in range(max(int(start // self.step_s), oldest), last + 1):
            slot = self._slot(bucket)
            self._values[slot] = array("f", map(max, self._values[slot], readings))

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
        series = self._values[key::_KEYS]
        held = (series + series)[start % self.size :][: stop - start]
        return [GAP] * (start - first) + held.tolist() + [GAP] * (first + count - stop)


class History:
    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._start_over()

    def _start_over(self) -> None:
        self._rings = [_Ring(*tier) for tier in _TIERS]
        self._latest: float | None = None
        self._pace_s = float("inf")
        self._peaks = _EMPTY

    def add(self, time: float, device: Device) -> None:
        if self._latest is not None and time < self._latest:  # the clock was set back
            if time < self._latest - 60:
                self._start_over()
            else:
                time = self._latest
        values: list[float | None] = [device.get(key) for key in TRACED]  # type: ignore[misc]
        readings = array("f", [GAP if value is None else value for value in values])
        start = time
        if self._latest is not None:
            # Readings that come slowly but regularly join up. One that is late leaves a gap.
            waited_s = time - self._latest
            if FINEST_S < waited_s <= 1.6 * max(self._interval_s, self._pace_s):
                start = self._latest + FINEST_S
            self._pace_s = waited_s
            if time // FINEST_S == self._latest // FINEST_S:
                readings = array("f", map(max, self._peaks, readings))
                if readings == self._peaks:
                    self._latest = time
                    return
        self._latest, self._peaks = time, readings
        for ring in self._rings:
            ring.put(start, time, readings)

    def columns(self, key: str, end: float, step_s: float, count: int) -> list[float]:
        """The peak in each of `count` steps, the last of which holds `end`."""
        first = int(end // step_s) - count + 1
        ring = next((ring for ring in self._rings if ring.reaches(first * step_s)), self._rings[-1])
        place = TRACED.index(key)
        if step_s < ring.step_s:
            wanted = [int((first + column) * step_s // ring.step_s) for column in range(count)]
            held = ring.buckets(place, wanted[0], wanted[-1] - wanted[0] + 1)
            return [held[bucket - wanted[0]] for bucket in wanted]
        each = int(step_s / ring.step_s)
        held = ring.buckets(place, first * each, count * each)
        return held if each == 1 else [max(held[at : at + each]) for at in range(0, len(held), each)]
