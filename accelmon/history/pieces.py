"""From one device's readings to pieces of history, a few seconds each. The meter gives the figures."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from accelmon.history.database import LISTED, READ, SIZES
from accelmon.metering import rules
from accelmon.metering.spans import Mean
from accelmon.metering.tally import Tally
from accelmon.telemetry.metrics import POWER, TRACED
from accelmon.telemetry.sample import Device, Process, Sample, with_slices_activity

IDLE, UNCLEAR, WORKING = range(3)  # of several processes or moments, the highest holds
_HICCUP_S, _HICCUP_STEPS = 3.0, 3  # a longer silence is a gap
_CLOCK_SET_S = 1.0


def activity(process: Process, card: Device) -> int:
    if (load := process["utilization_percent"]) is not None:
        return WORKING if load else IDLE
    return IDLE if card["utilization_percent"] == 0 else UNCLEAR


def _is_empty(card: Device) -> bool:
    """In a container a busy card may list nobody."""
    return rules.holder(card["id"], cast(Sample, {"devices": [card]})) == "free"


class Reading(NamedTuple):
    time: float
    monotonic_s: float
    device: Device


@dataclass(slots=True)
class Held:
    """By all of one user's processes."""

    start: float
    stop: float = 0.0
    seconds: float = 0.0
    activity: int = IDLE
    memory: int | None = None  # the peak of their sum
    command: str | None = None  # of the largest
    largest: int = -1

    def add(self, then: float, now: float, processes: list[Process], card: Device) -> None:
        self.stop, self.seconds = now, self.seconds + now - then
        total: int | None = 0
        for process in processes:
            self.activity = max(self.activity, activity(process, card))
            memory = process["memory_bytes"]
            total = None if total is None or memory is None else total + memory
            if (memory or 0) > self.largest:
                self.largest, self.command = memory or 0, process["command"]
        if total is not None:
            self.memory = max(total, self.memory or 0)


@dataclass(slots=True)
class Piece:
    start: float
    stop: float
    figures: dict[str, tuple[float, float, float]] = field(default_factory=dict)  # see FIGURE
    held: dict[str | None, Held] = field(default_factory=dict)  # by user
    # The processes that are idle at its end, by PID and start, and since when within it.
    idlers: dict[tuple[int, float | None], float] = field(default_factory=dict)


class Cutter:
    """One tally runs through all the pieces between two gaps, so that their energies add up to its own."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._last: Reading | None = None
        self._step_s = 0.0
        self._memory: dict[tuple[int, float | None], int | None] = {}  # each holder's, at the last reading

    def add(self, reading: Reading) -> None:
        last, device = self._last, with_slices_activity(reading.device)
        if device["status"] in ("stale", "lost"):
            self.stop()
            return
        if last is None or not self._follows(last, reading):
            self.stop()
            self._begin(reading)
        else:
            self._note_holders(last.time, reading.time, device)
        # The first value of a counter may have been read seconds before.
        if device["processes"] or device["energy_counter_j"] == self._first_count:
            device = device.copy()
            device["processes"] = None  # or the tally would look for rivals
            if device["energy_counter_j"] == self._first_count:
                device["energy_counter_j"] = None
        self._tally.add(reading.monotonic_s, device)
        self._last, self._piece.stop = reading, reading.time
        if reading.time // SIZES[0] != self._piece.start // SIZES[0]:
            self.cut()

    def _follows(self, last: Reading, reading: Reading) -> bool:
        """The two clocks part when one is set, and when the machine sleeps."""
        step_s, usual_s = reading.monotonic_s - last.monotonic_s, self._step_s
        self._step_s = step_s
        in_step = reading.time >= last.time and abs(reading.time - last.time - step_s) < _CLOCK_SET_S
        return in_step and step_s <= max(_HICCUP_S, _HICCUP_STEPS * usual_s)

    def _begin(self, reading: Reading) -> None:
        self._tally, self._energy = Tally(), Mean()
        self._first_count = reading.device["energy_counter_j"]
        self._open(reading.time)

    def _open(self, time: float) -> None:
        self._piece, self._listed_s = Piece(time, time), 0.0
        self._tally.means, self._tally.peaks = {key: Mean() for key in TRACED}, {}

    def _note_holders(self, then: float, now: float, card: Device) -> None:
        piece = self._piece
        if card["processes"] or _is_empty(card):
            self._listed_s += now - then
        by_user: dict[str | None, list[Process]] = {}
        idlers, before, self._memory = {}, self._memory, {}
        for process in rules.holders(card):
            by_user.setdefault(process["user"], []).append(process)
            key = process["pid"], process["started"]
            memory = self._memory[key] = process["memory_bytes"]
            if activity(process, card) == IDLE:  # to take or free memory is to use the card
                idlers[key] = piece.idlers.get(key, then) if before.get(key, memory) == memory else now
        piece.idlers = idlers
        for user, processes in by_user.items():
            if user not in piece.held:
                piece.held[user] = Held(then)
            piece.held[user].add(then, now, processes, card)

    def cut(self) -> None:
        if self._last is None or (piece := self._piece).stop <= piece.start:
            return
        tally, before = self._tally, self._energy
        self._energy = energy = tally.energy.total()[0]
        means = tally.means | {POWER.key: Mean(energy.total - before.total, energy.seconds - before.seconds)}
        piece.figures = {
            key: (mean.total, mean.seconds, tally.peaks.get(key, -math.inf))
            for key, mean in means.items()
            if mean.seconds
        }
        piece.figures |= {READ: (0, piece.stop - piece.start, 0), LISTED: (0, self._listed_s, 0)}
        self.pieces.append(piece)
        self._open(piece.stop)

    def stop(self) -> None:
        """A gap begins."""
        self.cut()
        self._last = None
