"""A trace of bounded size, however long the run."""

from collections.abc import Iterable
from typing import Any, cast

from accelmon.metering.records import Trace
from accelmon.telemetry.metrics import TRACED
from accelmon.telemetry.sample import Device

MAX_POINTS = 1200

_Point = dict[tuple[str, str], float]  # (device, metric) -> peak; what is unknown is absent


def _raise_peaks(point: _Point, other: _Point) -> _Point:
    for key, value in other.items():
        point[key] = max(value, point.get(key, value))
    return point


class TraceBuilder:
    """When full it merges neighbouring points, keeping the higher value, and goes on at half the rate."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._points: list[_Point] = []
        self._samples_a_point = 1
        self._room_in_last = 0

    def add(self, time: float, devices: Iterable[Device]) -> None:
        readings = {
            (device["id"], metric): value
            for device in devices
            for metric in TRACED
            if (value := cast(dict[str, Any], device)[metric]) is not None
        }
        if not self._room_in_last:
            if len(self._points) == MAX_POINTS:
                self._halve()
            self._times.append(time)
            self._points.append({})
            self._room_in_last = self._samples_a_point
        self._times[-1] = time
        _raise_peaks(self._points[-1], readings)
        self._room_in_last -= 1

    def _halve(self) -> None:
        self._times = self._times[1::2]
        self._points = list(map(_raise_peaks, self._points[::2], self._points[1::2]))
        self._samples_a_point *= 2

    def build(self, started: float, spans: Iterable[tuple[float, float]]) -> Trace | None:
        if not self._points:
            return None
        devices = dict.fromkeys(device for point in self._points for device, _ in point)
        return Trace(
            offsets_s=[round(time - started, 3) for time in self._times],
            devices={
                device: {metric: [point.get((device, metric)) for point in self._points] for metric in TRACED}
                for device in devices
            },
            spans_s=[[round(start - started, 3), round(end - started, 3)] for start, end in spans],
        )
