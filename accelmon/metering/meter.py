"""Joins a stream of samples with the spans that were timed. Its memory does not grow with time."""

import math
import threading
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from accelmon.jobs.records import Telemetry, Trace
from accelmon.metering.trace import TraceBuilder
from accelmon.telemetry.sample import SLOWDOWNS, Device, Link, Process, Sample, all_devices

MIN_ENERGY_SPAN_S = 1.0  # sensors refresh every 100 ms or slower
_SETTLE_S = 2.0  # how late word of a span's edge may come
_MAX_STEP_S = 3.5  # a longer wait between readings is a gap
_BUSY_DRAWING_PERCENT = 20  # a game or a video, and not a desktop

_Overlap = Callable[[float, float], float]


@dataclass
class _Mean:
    """Weighted by time."""

    total: float = 0.0
    seconds: float = 0.0

    def add(self, value: float | None, seconds: float) -> None:
        if value is not None:
            self.total += value * seconds
            self.seconds += seconds

    @property
    def value(self) -> float | None:
        return self.total / self.seconds if self.seconds else None

    def covers(self, span_s: float) -> bool:
        return span_s - self.seconds <= max(0.05 * span_s, min(0.5, 0.25 * span_s))


def _higher(known: float | None, new: float | None) -> float | None:
    return max((value for value in (known, new) if value is not None), default=None)


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.7g}")


def _lanes(link: Link) -> tuple[int, int]:
    return link["width"] or 0, link["generation"] or 0


class Tally:
    """One device's totals. A reading speaks for the time since the one before."""

    def __init__(self) -> None:
        self.latest: Device | None = None  # the last good reading
        self.best_link: Link | None = None  # links slow down when idle
        self.strangers: dict[int, Process] = {}
        self._time = -math.inf
        self._counter: tuple[float, float] | None = None  # time, joules
        self._load, self._power, self._counted_power, self._slowed = _Mean(), _Mean(), _Mean(), _Mean()
        self._peak_memory: float | None = None
        self._peak_temperature: float | None = None
        self._reasons: set[str] = set()

    def add(self, time: float, device: Device, overlap: _Overlap, own_pids: Collection[int]) -> None:
        if device["status"] != "ok" or time <= self._time:
            return
        self._count_energy(time, device["energy_counter_j"], overlap)
        if self.latest and time - self._time <= _MAX_STEP_S and (seconds := overlap(self._time, time)):
            before, now = self.latest["power_w"], device["power_w"]
            self._power.add(now if before is None or now is None else (before + now) / 2, seconds)
            self._load.add(device["utilization_percent"], seconds)
            self._note_state(device, seconds)
            self._note_strangers(device, own_pids)
        self._time, self.latest = time, device

    def _count_energy(self, time: float, joules: float | None, overlap: _Overlap) -> None:
        if joules is None:
            return
        if self._counter and joules >= self._counter[1]:  # a driver reload zeroes it
            then, before = self._counter
            self._counted_power.add((joules - before) / (time - then), overlap(then, time))
        self._counter = time, joules

    def _note_state(self, device: Device, seconds: float) -> None:
        self._peak_memory = _higher(self._peak_memory, device["memory_used_bytes"])
        self._peak_temperature = _higher(self._peak_temperature, device["temperature_c"])
        if device["throttle"] is not None:
            self._reasons.update(device["throttle"])
            self._slowed.add(not SLOWDOWNS.isdisjoint(device["throttle"]), seconds)
        if link := device["pcie"]:
            self.best_link = max(self.best_link or link, link, key=_lanes)

    def _note_strangers(self, device: Device, own_pids: Collection[int]) -> None:
        holders = [
            process
            for process in device["processes"] or ()
            if process["kind"] != "graphics" or (process["utilization_percent"] or 0) >= _BUSY_DRAWING_PERCENT
        ]
        others = [process for process in holders if process["pid"] not in own_pids]
        unrecognised = [process for process in others if process["started"] is None]
        if len(others) == len(holders) and len(unrecognised) == 1:
            others.remove(unrecognised[0])  # in a container, our own process shows under the host's PID
        if len(self.strangers) < 100:
            self.strangers.update({p["pid"]: p for p in others if p["utilization_percent"] != 0})

    def telemetry(self, span_s: float) -> Telemetry:
        source: Literal["counter", "power"] | None = None
        power = self._power.value
        if span_s >= MIN_ENERGY_SPAN_S:
            if self._counted_power.total and self._counted_power.covers(span_s):
                source, power = "counter", self._counted_power.value
            elif self._power.covers(span_s):
                source = "power"
        return Telemetry(
            scope="device",
            mean_utilization_percent=_rounded(self._load.value),
            mean_power_w=_rounded(power),
            peak_memory_bytes=None if self._peak_memory is None else int(self._peak_memory),
            peak_temperature_c=self._peak_temperature,
            energy_j=_rounded(power * span_s) if source and power is not None else None,
            energy_source=source,
            throttled_s=_rounded(self._slowed.total) if self._slowed.seconds else None,
            throttle=sorted(self._reasons) if self._slowed.seconds else None,
        )


class Meter:
    """`add` may be called from one thread and the rest from another. Times are `time.time()`."""

    def __init__(self, devices: Collection[str] | None = None) -> None:
        """Meters the monitored devices named, or all."""
        self.own_pids: Collection[int] = ()
        self.tallies = {device: Tally() for device in devices or ()}
        self._wanted = devices
        self._spans: list[tuple[float, float]] = []
        self._unsettled: deque[tuple[float, list[Device]]] = deque()
        self._newest = -math.inf
        self._trace = TraceBuilder()
        self._changed = threading.Condition()

    def start_span(self, time: float) -> None:
        with self._changed:
            self._spans.append((time, math.inf))

    def end_span(self, time: float) -> None:
        """Does nothing if none is open."""
        with self._changed:
            if self._spans and self._spans[-1][1] == math.inf:
                self._spans[-1] = (self._spans[-1][0], time)

    @property
    def span_s(self) -> float:
        return self._overlap(-math.inf, math.inf)

    def _overlap(self, start: float, end: float) -> float:
        return sum(max(0.0, min(end, high) - max(start, low)) for low, high in self._spans)

    def add(self, sample: Sample) -> None:
        if sample["time"] is None:
            return
        devices = [d for d in all_devices(sample) if self._wanted is None or d["id"] in self._wanted]
        with self._changed:
            self._newest = sample["time"]
            self._trace.add(self._newest, devices)
            self._unsettled.append((self._newest, devices))
            self._settle(self._newest - _SETTLE_S)
            self._changed.notify_all()

    def _settle(self, until: float) -> None:
        while self._unsettled and self._unsettled[0][0] <= until:
            time, devices = self._unsettled.popleft()
            for device in devices:
                if device["id"] not in self.tallies:
                    self.tallies[device["id"]] = Tally()
                self.tallies[device["id"]].add(time - device["age_s"], device, self._overlap, self.own_pids)

    def finish(self, patience_s: float = 0.3) -> dict[str, Telemetry]:
        """Call after the last `end_span`. Waits that long, at most, for the reading that closes it."""
        with self._changed:
            if self._spans:
                self._changed.wait_for(lambda: self._newest >= self._spans[-1][1], patience_s)
            self._settle(math.inf)
            return {device: tally.telemetry(self.span_s) for device, tally in self.tallies.items()}

    def trace(self, started: float) -> Trace | None:
        with self._changed:
            return self._trace.build(started, self._spans)
