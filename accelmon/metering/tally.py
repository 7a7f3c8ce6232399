"""One device's readings, summed up. Benchmarks, commands, findings and logs all get their figures here."""

import math
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from accelmon.metering import rules
from accelmon.metering.records import Telemetry
from accelmon.telemetry.metrics import FOLDED, POWER, Metric
from accelmon.telemetry.sample import Device, Link, Process

MIN_ENERGY_SPAN_S = 1.0  # sensors refresh every 100 ms or slower
_LONGEST_SILENCE_S = 3.5
# A step this long, and this many times the one before, is a break: no one was watching.
_BREAK_S, _BREAK_TIMES, _FIRST_STEP_S = 10.0, 10, 360.0
_MOST_TIES = 100


@dataclass
class Spans:
    """The stretches of time that count. The last may be open, and then ends at infinity."""

    edges: list[tuple[float, float]] = field(default_factory=list)

    def overlap(self, start: float, end: float) -> float:
        return sum(max(0.0, min(end, high) - max(start, low)) for low, high in self.edges)

    def hold(self, time: float) -> bool:
        return any(low <= time <= high for low, high in self.edges)


@dataclass(slots=True)
class Mean:
    """Weighted by time."""

    total: float = 0.0
    seconds: float = 0.0

    def add(self, value: float, seconds: float) -> None:
        self.total += value * seconds
        self.seconds += seconds

    @property
    def value(self) -> float | None:
        return self.total / self.seconds if self.seconds else None

    def covers(self, span_s: float) -> bool:
        return span_s - self.seconds <= max(0.05 * span_s, min(0.5, 0.25 * span_s))


def best_link(*links: Link | None) -> Link | None:
    """Links slow down when idle."""
    known = filter(None, links)
    return max(known, key=lambda link: (link["width"] or 0, link["generation"] or 0), default=None)


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.7g}")


class Tally:
    """A reading speaks for the time since the one before. Its memory does not grow with time."""

    def __init__(self, spans: Spans | None = None) -> None:
        self.latest: Device | None = None  # the last good reading
        self.best_link: Link | None = None
        self.peaks: dict[str, float] = {}  # by metric
        self.means = {metric.key: Mean() for metric in FOLDED}
        self.seconds = 0.0  # that the readings speak for
        self.slowed = Mean()
        self.reasons: set[str] = set()
        self.shared_s = 0.0
        self.rival: Process | None = None  # the largest, when there last was one
        self._spans = spans  # with none, all time counts
        self._lone = {metric.key: Mean() for metric in FOLDED}  # of readings that speak for no time
        self._tied: deque[Device] = deque(maxlen=_MOST_TIES)  # they bear the time of the one before
        self._sampled: float | None = None
        self._step_s = _FIRST_STEP_S
        self._read_at: float | None = None  # of `latest`, unless there has been a break since
        self._missed = self._unweighed = False
        self._counter: tuple[float, float] | None = None  # time, joules
        self._power = Mean()  # by the trapezoid rule
        self._counted, self._bridged = Mean(), Mean()  # by the counter, and by the power where that failed

    def add(self, time: float | None, device: Device, own_pids: Collection[int] = ()) -> None:
        """`time` is the sample's. With none, as in some logs, readings count alike and give no energy."""
        if time is not None:
            if time == self._sampled:
                self._tied.append(device)
                if device["status"] == "ok":  # its peaks count even if no later time comes
                    self._weigh(device, 0.0, own_pids)
                return
            if self._tied:
                self._spread_ties(time, own_pids)
            self._keep_pace(time)
        if device["status"] != "ok":
            self._missed = True
            return
        if time is None:
            self._weigh(device, 1.0, own_pids)
        else:
            self._add_step(time - device["age_s"], device, own_pids)
        self.latest, self._missed = device, False

    def _spread_ties(self, time: float, own_pids: Collection[int]) -> None:
        """A log may give whole seconds, and several readings in each."""
        start, tied = self._sampled or 0.0, list(self._tied)
        self._tied.clear()
        step_s = (min(time - start, 1.0) if time > start else 1.0) / (len(tied) + 1)
        for place, device in enumerate(tied, 1):
            self.add(start + place * step_s, device, own_pids)

    def _overlap(self, start: float, end: float) -> float:
        return self._spans.overlap(start, end) if self._spans else end - start

    def _keep_pace(self, time: float) -> None:
        step_s = 0 if self._sampled is None else time - self._sampled
        if step_s < 0 or step_s > max(_BREAK_S, _BREAK_TIMES * self._step_s):
            self._read_at = None
            if step_s < 0 or not self._spans:  # a job lived through the break; a log may have seen a reboot
                self._counter = None
        self._sampled, self._step_s = time, step_s if step_s > 0 else self._step_s

    def _add_step(self, time: float, device: Device, own_pids: Collection[int]) -> None:
        then, before, seconds = self._read_at, self.latest, 0.0
        if then is None or before is None or (self._missed and time - then > _LONGEST_SILENCE_S):
            self._count_energy(time, device["energy_counter_j"])
            self._read_at, self._unweighed = time, True
        elif time > then:
            # One that had none before it speaks for as long as the next does.
            if self._unweighed and (earlier_s := self._overlap(2 * then - time, then)):
                self._weigh(before, earlier_s, own_pids)
            seconds = self._overlap(then, time)
            counted = self._count_energy(time, device["energy_counter_j"])
            if before["power_w"] is not None and device["power_w"] is not None:
                watts = (before["power_w"] + device["power_w"]) / 2
                self._power.add(watts, seconds)
                self._bridged.add(watts, 0 if counted else seconds)
            self._read_at, self._unweighed = time, False
        if seconds or not self._spans or self._spans.hold(time):
            self._weigh(device, seconds, own_pids)

    def _count_energy(self, time: float, joules: float | None) -> bool:
        last, self._counter = self._counter, None if joules is None else (time, joules)
        if last is None or joules is None or joules < last[1] or time <= last[0]:  # a reload zeroes it
            return False
        self._counted.add((joules - last[1]) / (time - last[0]), self._overlap(last[0], time))
        return True

    def _weigh(self, device: Device, seconds: float, own_pids: Collection[int]) -> None:
        self.seconds += seconds
        readings: Mapping[str, Any] = device
        means, weight = (self.means, seconds) if seconds else (self._lone, 1.0)
        for key, mean in means.items():  # a week's log comes through here millions of times
            if (value := readings[key]) is not None:
                mean.total += value * weight
                mean.seconds += weight
                if value > self.peaks.get(key, -math.inf):
                    self.peaks[key] = value
        if (reasons := device["throttle"]) is not None:
            self.slowed.add(bool(reasons and rules.slowdowns(reasons)), seconds)
            self.reasons.update(reasons)
        if device["processes"] and (rivals := rules.company(device, own_pids).rivals):
            self.shared_s += seconds
            self.rival = max(rivals, key=lambda process: process["memory_bytes"] or 0)
        if (link := device["pcie"]) and link != self.best_link:
            self.best_link = best_link(self.best_link, link)

    @property
    def throttled(self) -> bool:
        return rules.lasts(self.slowed.total, self.seconds)

    @property
    def shared(self) -> bool:
        return rules.lasts(self.shared_s, self.seconds)

    def energy(self) -> tuple[Mean, Literal["counter", "power"]]:
        """Joules as its total, with the time that they cover, and where most of them came from."""
        counted, bridged = self._counted, self._bridged
        if not counted.total:  # there is no counter, or it stands still
            return self._power, "power"
        whole = Mean(counted.total + bridged.total, counted.seconds + bridged.seconds)
        return whole, "counter" if counted.covers(whole.seconds) else "power"

    def mean(self, metric: Metric) -> float | None:
        """The mean power is the energy over its time, where that is long enough to be known."""
        if metric is POWER and (energy := self.energy()[0]).seconds >= MIN_ENERGY_SPAN_S:
            return energy.value
        return (self.means if self.means[metric.key].seconds else self._lone)[metric.key].value

    def telemetry(self, span_s: float) -> Telemetry:
        folded = {
            metric.folded: _rounded(self.mean(metric))
            if metric.fold == "mean"
            else self.peaks.get(metric.key)
            for metric in FOLDED
        }
        energy, source = self.energy()
        watts = energy.value if span_s >= MIN_ENERGY_SPAN_S and energy.covers(span_s) else None
        totals = {
            "energy_j": None if watts is None else _rounded(watts * span_s),
            "energy_source": None if watts is None else source,
            "throttled_s": _rounded(self.slowed.total) if self.slowed.seconds else None,
            "throttle": sorted(self.reasons) if self.slowed.seconds else None,
        }
        return cast(Telemetry, {"scope": "device", **folded, **totals})
