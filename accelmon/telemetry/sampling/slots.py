"""Reading probes on threads, so that one that is slow or stuck holds up no other.

Probes that answer quickly share one thread, as waking a thread costs more than reading a card.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from queue import SimpleQueue

from accelmon.telemetry.sample import Device, Problem, has_false_power, new_problem, without_readings
from accelmon.telemetry.sampling.idleness import Idleness
from accelmon.telemetry.sources.base import STALE_AFTER_S, DeviceLostError, Probe, SourceError

_QUICK_S = 0.02
_SHARED_S = 0.04  # how long probes may queue behind one another before each gets a thread
_RETRY_S = 0.5


def _drop_false_power(devices: list[Device]) -> Problem | None:
    problem = None
    for device in devices:
        if has_false_power(device):
            device["power_w"] = None
            message = (
                f"{device['id']} reports a power that it cannot draw, which is left out. Update its driver."
            )
            problem = new_problem("false-power", message, device["id"])
    return problem


class Slot:
    """A probe and its latest readings."""

    def __init__(self, probe: Probe, key: str, interval: float, not_before: float = 0.0) -> None:
        self.probe = probe
        self.key = key
        self.busy = False
        self.took_s = probe.takes_s
        self.read_at = 0.0  # when it last answered, by the monotonic clock
        self.failure: SourceError | None = None
        self._next_read = not_before
        self._began = self._good_at = time.monotonic()
        self._devices = [without_readings(device, "stale") for device in probe.expected]
        self._fault: Problem | None = None
        self._idleness: dict[str, Idleness] = defaultdict(lambda: Idleness(interval))

    @property
    def patience_s(self) -> float:
        return STALE_AFTER_S + 2 * self.probe.takes_s

    def is_due(self, now: float) -> bool:
        return not self.busy and now >= self._next_read

    def claim(self, now: float) -> None:
        self.busy, self._began = True, now

    def read(self) -> None:
        began = time.monotonic()
        try:
            devices = self.probe.read()
            for device in devices:
                if device["processes"] or device["id"] in self._idleness:
                    self._idleness[device["id"]].mark(device, time.monotonic())
            self._devices, self._fault = devices, _drop_false_power(devices)
            self._good_at, rest_s = time.monotonic(), self.probe.period_s
        except SourceError as error:
            self.failure, rest_s = error, math.inf
        except Exception as error:  # whatever a driver's binding raises must not stop the other cards
            lost = isinstance(error, DeviceLostError)
            self._idleness.clear()
            rows = self.probe.expected or self._devices
            self._devices = [without_readings(row, "lost" if lost else "stale") for row in rows]
            code, cause = (
                ("device-lost", str(error)) if lost else ("read-failed", f"cannot be read: {error!r}")
            )
            self._fault = new_problem(code, f"{self.key} {cause}", self._device_id())
            rest_s = _RETRY_S
        self.read_at = time.monotonic()
        self.took_s = max(self.read_at - began, self.probe.takes_s)
        self._next_read, self.busy = self.read_at + rest_s, False

    def _device_id(self) -> str | None:
        return self._devices[0]["id"] if len(self._devices) == 1 else None

    def rows(self, lap_began: float, now: float) -> tuple[list[Device], list[Problem]]:
        devices, age_s = self._devices, now - self._good_at
        problems = [*self.probe.problems, self._fault] if self._fault else list(self.probe.problems)
        if self._good_at >= lap_began:
            return devices, problems
        if self.busy and now - self._began >= self.patience_s:
            message = f"{self.key} does not answer. If this lasts, look in the kernel log for a driver fault."
            rows = self.probe.expected or devices
            stale = [without_readings(row, "stale", age_s) for row in rows]
            return stale, [new_problem("not-answering", message, self._device_id())]
        if self.busy and age_s > self.patience_s + self.probe.period_s + self.took_s + 0.5:
            return [without_readings(device, "stale", age_s) for device in devices], problems
        return [{**device, "age_s": round(device["age_s"] + age_s, 3)} for device in devices], problems


_Batch = tuple[deque[Slot], "threading.Lock"]


class Readers:
    """A pool that grows by a thread when all are stuck. A busy slot is never read twice, which bounds it."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._idle: list[SimpleQueue[_Batch]] = []  # a stack, so that the warmest thread is used again

    def _work(self, inbox: SimpleQueue[_Batch]) -> None:
        while True:
            slots, done = inbox.get()
            while slot := _take(slots):
                self._announce(slot.key)
                slot.read()
            self._idle.append(inbox)
            done.release()

    def _start(self, slots: deque[Slot]) -> threading.Lock:
        done = threading.Lock()
        done.acquire()
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=[inbox], daemon=True).start()
        inbox.put((slots, done))
        return done

    def lap(self, slots: list[Slot], wait_s: float) -> None:
        """Reads the slots that are due, and returns when they are done or after `wait_s`."""
        began = time.monotonic()
        shared: deque[Slot] = deque()
        awaited = []
        for slot in slots:
            if slot.is_due(began):
                slot.claim(began)
                if slot.took_s < _QUICK_S:
                    shared.append(slot)
                    continue
                limit_s = min(wait_s, slot.patience_s)
                hopeless = slot.read_at and slot.took_s > wait_s
                awaited.append((self._start(deque([slot])), 0 if hopeless else limit_s))
        done = self._start(shared)
        if not done.acquire(timeout=_SHARED_S):
            limit_s = min(wait_s, STALE_AFTER_S)
            awaited.append((done, limit_s))
            while waiting := _take(shared):
                awaited.append((self._start(deque([waiting])), limit_s))
        for done, limit_s in awaited:
            done.acquire(timeout=max(0.0, began + limit_s - time.monotonic()))


def _take(batch: deque[Slot]) -> Slot | None:
    try:
        return batch.popleft()
    except IndexError:
        return None
