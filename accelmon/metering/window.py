"""A stretch of a job, summed up, and the faults that one stretch can show."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from accelmon.common.text import counted
from accelmon.common.units import format_bytes
from accelmon.jobs.observing.tree import Member
from accelmon.metering.cards import compute_processes
from accelmon.metering.records import Finding
from accelmon.telemetry.sample import SLOWDOWNS, Device, Process, Sample, all_devices

_STARVED_PERCENT = 70  # a GPU that is fed stays above this
_LOAD_GAP_PERCENT = 25
_SLOW_CLOCK = 0.8
_FULL_CORE = 0.8
_IDLE_CORE = 0.03
_MIN_LOOKS = 4


@dataclass
class _Readings:
    """One device's."""

    name: str | None = None
    count: int = 0
    loads: list[float] = field(default_factory=list)
    busy_clocks: list[float] = field(default_factory=list)  # an idle card lowers its clock by design
    hottest_c: float = 0
    slowed: int = 0
    reasons: set[str] = field(default_factory=set)
    shared: int = 0
    stranger: Process | None = None


class Window:
    def __init__(self) -> None:
        self._devices: dict[str, _Readings] = defaultdict(_Readings)
        self._holders: set[int] = set()
        self._looks: list[Sequence[Member]] = []
        self._core_limit: float | None = None

    def add_look(self, members: Sequence[Member]) -> None:
        self._looks.append(members)

    def add_sample(self, sample: Sample, own_pids: Collection[int]) -> None:
        for device in all_devices(sample):
            if device["status"] == "ok":
                self._add_reading(device, own_pids)
        self._core_limit = sample["cpu"]["core_limit"] if sample["cpu"] else None

    def _add_reading(self, device: Device, own_pids: Collection[int]) -> None:
        readings = self._devices[device["id"]]
        readings.name = device["name"]
        readings.count += 1
        readings.hottest_c = max(readings.hottest_c, device["temperature_c"] or 0)
        if (load := device["utilization_percent"]) is not None:
            readings.loads.append(load)
            if load >= _STARVED_PERCENT and device["clock_mhz"]:
                readings.busy_clocks.append(device["clock_mhz"])
        if reasons := SLOWDOWNS.intersection(device["throttle"] or ()):
            readings.slowed += 1
            readings.reasons |= reasons
        if device["id"] == "cpu":
            return
        processes = compute_processes(device)
        own = {process["pid"] for process in processes if process["pid"] in own_pids}
        self._holders |= own
        # A PID from outside our container may be the job's own; MIG slices do not compete.
        others = [p for p in processes if p["pid"] not in own and (own or p["started"] is not None)]
        if others and not device["slices"]:
            readings.shared += 1
            readings.stranger = max(others, key=lambda process: process["memory_bytes"] or 0)

    def findings(self, cards: Sequence[str]) -> Iterator[Finding]:
        """`cards` are the job's."""
        seen = {card: self._devices[card] for card in cards if card in self._devices}
        loads = {card: fmean(readings.loads) for card, readings in seen.items() if readings.loads}
        if len(self._looks) >= _MIN_LOOKS and not (loads and fmean(loads.values()) >= _STARVED_PERCENT):
            yield from self._disk_wait(on_gpu=bool(loads))
            if any(loads.values()):
                yield from self._loader_bound(fmean(loads.values()))
        yield from _lagging(seen, loads)
        for card, readings in seen.items():
            yield from _shared(card, readings)
        for device in seen or ["cpu"]:
            yield from _throttled(device, self._devices[device])

    def _disk_wait(self, on_gpu: bool) -> Iterator[Finding]:
        def is_held_up(members: Sequence[Member]) -> bool:
            # A thread that waits for a GPU spins, so there a running one proves no progress.
            spinning = 1 if on_gpu else 0
            blocked = sum(member.blocked for member in members)
            return blocked > 0 and blocked >= sum(member.running for member in members) - spinning

        share = fmean(map(is_held_up, self._looks))
        rate = fmean(sum(member.disk_bytes_per_s for member in members) for members in self._looks)
        swapping = fmean(any(member.swapped for member in members) for members in self._looks) >= 0.5
        if share < 0.4 or not (rate or swapping):  # drivers sleep uninterruptibly too
            return
        evidence = f"blocked {share:.0%} of the time, moving {format_bytes(rate)}/s"
        if swapping:
            message = "It waited on swap. Free some host memory, or use fewer loader workers."
            yield Finding(code="swap-wait", device=None, message=message, evidence=evidence)
        else:
            message = "It waited on disk. Keep the data on a faster local disk or in memory, or read ahead."
            yield Finding(code="disk-wait", device=None, message=message, evidence=evidence)

    def _loaders(self, members: Sequence[Member], active: Collection[int]) -> list[Member]:
        """The processes that work but hold no GPU, or, where holders are not named, work for a parent."""
        working = [member for member in members if member.cores > _IDLE_CORE]
        if self._holders:
            return [member for member in working if member.pid not in self._holders]
        return [member for member in working if member.parent in active]

    def _loader_bound(self, load: float) -> Iterator[Finding]:
        uses = Counter(member.pid for members in self._looks for member in members if member.cores > 0)
        active = {pid for pid, count in uses.items() if count >= len(self._looks) / 4}
        looks = [self._loaders(members, active) for members in self._looks]
        # One that queues for a core is as saturated as one that has a core to itself.
        full = [
            loaders
            for loaders in looks
            if loaders and fmean(m.cores >= _FULL_CORE or m.running > 0 for m in loaders) >= 0.75
        ]
        if len(full) < 0.7 * len(looks):
            return
        count = round(fmean(map(len, full)))
        cores = fmean(sum(member.cores for member in loaders) for loaders in full)
        limit = self._core_limit
        has_room = limit and count + 1 < limit and cores >= _FULL_CORE * count
        remedy = "Add loader workers" if has_room else "Give it more cores"
        yield Finding(
            code="loader-bound",
            device=None,
            message=f"The GPU waited while the loader filled its cores. {remedy}, or prepare the data once.",
            evidence=f"GPU load {load:.0f}%; {counted(count, 'worker')} never idle, "
            f"on {cores:.1f}{f' of {limit:g}' if limit else ''} cores",
        )


def _lagging(seen: dict[str, _Readings], loads: dict[str, float]) -> Iterator[Finding]:
    for card, load in loads.items():
        peers = [peer for peer in loads if peer != card]
        if not peers:
            return
        usual_load = median(loads[peer] for peer in peers)
        alike = [seen[peer].busy_clocks for peer in peers if seen[peer].name == seen[card].name]
        clocks = [median(clocks) for clocks in alike if clocks]
        clock = median(seen[card].busy_clocks) if seen[card].busy_clocks else None
        if load < usual_load - _LOAD_GAP_PERCENT:
            evidence = f"load {load:.0f}% against {usual_load:.0f}% on the rest"
        elif clock and clocks and clock < _SLOW_CLOCK * median(clocks):
            evidence = f"{clock:.0f} MHz under load against {median(clocks):.0f} MHz on the rest"
        else:
            continue
        message = f"{card} lags the job's other cards. Check its share of the work, its cooling and its link."
        yield Finding(code="card-lags", device=card, message=message, evidence=evidence)


def _shared(card: str, readings: _Readings) -> Iterator[Finding]:
    if (other := readings.stranger) and readings.shared >= 0.25 * readings.count:
        who = ", ".join(filter(None, [f"PID {other['pid']}", other["user"]]))
        memory = f" with {format_bytes(other['memory_bytes'])}" if other["memory_bytes"] else ""
        yield Finding(
            code="shared",
            device=card,
            message=f"Another process shared {card}. Start on a free card, with `exec -d gpu --wait`.",
            evidence=f"{who}, held it {readings.shared / readings.count:.0%} of the time{memory}",
        )


def _throttled(device: str, readings: _Readings) -> Iterator[Finding]:
    if readings.slowed and readings.slowed >= 0.1 * readings.count:
        heat = f", at up to {readings.hottest_c:.0f} °C" if readings.hottest_c else ""
        reasons = ", ".join(sorted(readings.reasons))
        yield Finding(
            code="throttled",
            device=device,
            message=f"{device} slowed itself down. Check its cooling and its power cables.",
            evidence=f"{reasons} {readings.slowed / readings.count:.0%} of the time{heat}",
        )
