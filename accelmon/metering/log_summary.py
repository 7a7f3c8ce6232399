"""What a whole log says of each device, gathered in one pass."""

from dataclasses import dataclass, field
from typing import Literal

from accelmon.telemetry.formats.tables import MAX_DEVICES
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Device, Sample, all_devices

# A step this much longer than the one before is a break in the log, and what happened in it is not known.
_BREAK_TIMES, _BREAK_S, _FIRST_STEP_S = 10, 10.0, 360.0
_MOST_DOUBTS = 20


@dataclass(slots=True)
class Series:
    count: int = 0
    total: float = 0.0
    peak: float | None = None

    def add(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            self.total += value
            if self.peak is None or value > self.peak:
                self.peak = value

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass(slots=True)
class Energy:
    joules: float | None = None
    covered_s: float = 0.0
    source: Literal["counter", "power"] | None = None  # "power" if any part of it came from that
    _last: tuple[float, float | None, float | None] | None = None
    _step_s: float = _FIRST_STEP_S

    def add(self, time: float | None, power: float | None, counter: float | None) -> None:
        last, self._last = self._last, None if time is None else (time, power, counter)
        if last is None or time is None or time <= last[0]:
            return
        then, power_then, counter_then = last
        step_s, step_before_s = time - then, self._step_s
        self._step_s = step_s
        if step_s > _BREAK_S and step_s > _BREAK_TIMES * step_before_s:
            return
        if counter is not None and counter_then is not None and counter >= counter_then:
            used, self.source = counter - counter_then, self.source or "counter"
        elif power is not None and power_then is not None:
            used, self.source = (power + power_then) / 2 * step_s, "power"
        else:
            return
        self.joules = (self.joules or 0) + used
        self.covered_s += step_s


@dataclass(slots=True)
class DeviceSummary:
    host: str | None
    id: str
    name: str | None = None
    load: Series = field(default_factory=Series)
    memory: Series = field(default_factory=Series)
    power: Series = field(default_factory=Series)
    temperature: Series = field(default_factory=Series)
    energy: Energy = field(default_factory=Energy)

    def add(self, time: float | None, device: Device) -> None:
        self.name = device["name"] or self.name
        self.load.add(device["utilization_percent"])
        self.memory.add(device["memory_used_bytes"])
        self.power.add(device["power_w"])
        self.temperature.add(device["temperature_c"])
        self.energy.add(time, device["power_w"], device["energy_counter_j"])


class Summary:
    def __init__(self) -> None:
        self.count = 0
        self.has_clock = True  # every sample has a time
        self.start_time: float | None = None
        self.duration_s = 0.0  # a sample with no time counts as a second, and a clock set back as nothing
        self.doubts: dict[str, str] = {}  # the first message for each code of problem
        self.devices: dict[tuple[str | None, str], DeviceSummary] = {}
        self._last_time: float | None = None

    def add(self, sample: Sample) -> None:
        time, host = sample["time"], sample["host"]
        if not self.count:
            self.start_time = time
        elif time is None or self._last_time is None:
            self.duration_s += 1
        else:
            self.duration_s += max(0, time - self._last_time)
        self.count += 1
        self.has_clock &= time is not None
        self._last_time = time
        for problem in sample["problems"]:
            if len(self.doubts) < _MOST_DOUBTS:
                self.doubts.setdefault(problem["code"], problem["message"])
        for device in all_devices(sample):
            key = host, device["id"]
            if key not in self.devices:
                if len(self.devices) == MAX_DEVICES:
                    raise FormatError(f"The log has more devices than the limit of {MAX_DEVICES:,}.")
                self.devices[key] = DeviceSummary(*key)
            self.devices[key].add(time, device)
