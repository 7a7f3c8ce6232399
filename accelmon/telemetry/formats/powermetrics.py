"""macOS's `powermetrics`, as text or property lists, from Apple silicon and Intel Macs."""

import re
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

from accelmon.telemetry.formats.documents import member
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import CutShort, number, reading, text
from accelmon.telemetry.sample import Device, Sample, new_device

_SAMPLE = re.compile(r"\s*\*\*\* (Sampled|Summary) system activity \(([^)]*)\) \(([\d.,]+) ?ms")
_APPLE = re.compile(r"\s*GPU (?:HW )?(Power|active residency|active frequency|die temperature): *([^(]+)")
_INTEL = re.compile(r"\s*GPU (\d) (name|GPU Busy|C-state residency|average active frequency as)(.*)")
_KEYS = {
    "Power": "power_w",
    "active residency": "utilization_percent",
    "active frequency": "clock_mhz",
    "die temperature": "temperature_c",
}
_LONGEST_LINE = 400


class Clock:
    """Stamps are in whole seconds, so the time that each sample took places it within its second."""

    def __init__(self, lines: Lines) -> None:
        self._last = 0.0
        lines.needs_whole = True

    def time(self, stamp: float | None, elapsed_s: float | None) -> float | None:
        if stamp is None:
            return None
        expected = self._last + (elapsed_s or 0)
        self._last = expected if stamp - 1 < expected < stamp + 2 else stamp
        return round(self._last, 3)


def _busy(idle_ratio: object) -> Any:
    idle = number(idle_ratio)
    return None if idle is None else reading("utilization_percent", (1 - idle) * 100)


def _intel_device(place: int, name: str | None, **known: Any) -> Device:
    vendor = "intel" if name is None or "intel" in name.lower() else "amd"
    return new_device(f"{vendor}:{place}", "powermetrics", name=name, **known)


def _plist_devices(document: dict[str, Any], elapsed_s: float | None) -> list[Device]:
    gpu = document.get("gpu", document.get("GPU"))
    if isinstance(gpu, list):  # an Intel Mac
        return [
            _intel_device(
                place, text(member(one, "name")), utilization_percent=_busy(member(one, "c_state_ratio"))
            )
            for place, one in enumerate(gpu)
        ]
    milliwatts = number(member(document, "processor", "gpu_power"))
    for section in ("processor", "gpu"):
        millijoules = number(member(document, section, "gpu_energy"))
        if milliwatts is None and millijoules is not None and elapsed_s:
            milliwatts = millijoules / elapsed_s
    if gpu is None and milliwatts is None:
        return []
    frequency = number(member(gpu, "freq_hz"))  # MHz, whatever the name says, on every version seen
    device = new_device(
        "apple:0",
        "powermetrics",
        utilization_percent=_busy(member(gpu, "idle_ratio")),
        power_w=reading("power_w", milliwatts, "mw"),
        clock_mhz=reading("clock_mhz", frequency and (frequency / 1e6 if frequency > 1e6 else frequency)),
    )
    return [device]


def plist_sample(document: dict[str, Any], clock: Clock, lines: Lines) -> Sample | None:
    elapsed_ns, date = number(document.get("elapsed_ns")), document.get("timestamp")
    elapsed_s = elapsed_ns and elapsed_ns / 1e9
    devices = _plist_devices(document, elapsed_s)
    if not devices or document.get("is_delta") is False:  # totals since boot
        return None
    stamp = date.replace(tzinfo=timezone.utc).timestamp() if isinstance(date, datetime) else None
    return lines.sample(devices, clock.time(parse_time(stamp), elapsed_s))


def is_sample_start(line: str) -> bool:
    return bool(_SAMPLE.match(line))


class _Block:
    """The lines of one sample in text."""

    def __init__(self, time: float | None) -> None:
        self.time = time
        self.known: dict[str, dict[str, Any]] = {}  # by an Intel Mac's number for the GPU; Apple's has none

    def take(self, line: str) -> None:
        if found := _APPLE.match(line):
            key = _KEYS[found[1]]
            # The power comes once from each sampler. The first is the one that the totals include.
            self.known.setdefault("", {}).setdefault(key, reading(key, found[2]))
        elif found := _INTEL.match(line):
            gpu, value = self.known.setdefault(found[1], {}), found[3].rpartition(":")[2]
            if found[2] == "name":
                gpu["name"] = text(found[3])
            elif found[2] == "GPU Busy":
                gpu["utilization_percent"] = reading("utilization_percent", value)
            elif found[2] == "C-state residency":
                idle = reading("utilization_percent", value.partition("(")[0])
                gpu.setdefault("utilization_percent", _busy(idle and idle / 100))
            else:
                gpu["clock_mhz"] = reading("clock_mhz", value.partition("%")[2])

    def devices(self) -> list[Device]:
        intel = [(int(place), {"name": None, **gpu}) for place, gpu in self.known.items() if place]
        if intel:
            return [_intel_device(place, **gpu) for place, gpu in intel]
        return [new_device("apple:0", "powermetrics", **gpu) for gpu in self.known.values()]

    def count(self) -> int:
        return sum(value is not None for gpu in self.known.values() for value in gpu.values())


def read_text(lines: Lines) -> Iterator[Sample]:
    clock, block, fullest = Clock(lines), None, 0
    for line in lines:
        if start := _SAMPLE.match(line):
            if block and block.known:
                fullest = block.count()
                yield lines.sample(block.devices(), block.time)
            elapsed_ms = number(start[3])
            time = clock.time(parse_time(start[2]), elapsed_ms and elapsed_ms / 1000)
            block = _Block(time) if start[1] == "Sampled" else None  # a summary averages the whole run
        elif block and not (lines.unended and line[-1].isdigit()):
            block.take(line[:_LONGEST_LINE])
    if block and block.count() < fullest:
        raise CutShort("it ends in the middle of a reading.")
    if block and block.known:
        yield lines.sample(block.devices(), block.time)
