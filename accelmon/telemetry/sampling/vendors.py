"""Choosing each vendor's source, cheapest first, and moving on when one fails."""

import math
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module

from accelmon.telemetry.sample import Device, Problem, new_problem, without_readings
from accelmon.telemetry.sampling.slots import Slot
from accelmon.telemetry.sources import SOURCES
from accelmon.telemetry.sources.base import ABSENT, STALE_AFTER_S, Probe, SourceError
from accelmon.telemetry.sources.diagnosis import MISMATCH, why_unread
from accelmon.telemetry.sysfs import PCI_VENDORS, graphics_devices

_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 60.0


def open_source(vendor: str, source: str, interval: float) -> list[Probe]:
    module, _, function = SOURCES[vendor][source].partition(":")
    try:
        opener = getattr(import_module(f"accelmon.telemetry.sources.{module}"), function)
        probes: list[Probe] = opener(interval)
    except SourceError:
        raise
    except Exception as error:  # a broken binding must not take the other vendors with it
        raise SourceError("source-failed", f"The {source} source could not start: {error!r}") from error
    return probes


class Vendor:
    """Opens sources on a thread, as a driver can hang while it starts."""

    def __init__(
        self,
        name: str,
        forced: str | None,
        interval: float,
        not_before: dict[str, float],
        announce: Callable[[str], None],
        thrifty: bool = False,
        long_shots_at: float = 0.0,
    ) -> None:
        self.name = name
        self.slots: list[Slot] = []
        self._forced, self._thrifty = forced, thrifty
        self._long_shots_at = long_shots_at
        self._sources = [forced] if forced else list(SOURCES[name])
        self._interval, self._not_before, self._announce = interval, not_before, announce
        self._source = self._sources[0]
        self._failures: dict[str, SourceError] = {}
        self._problems: list[Problem] = []
        self._orphans: list[Device] = []  # what a source showed before it failed
        self._orphaned_at = self._opened_at = 0.0
        self._retry_at, self._retry_s = not_before.get(name, 0.0), _FIRST_RETRY_S
        self._tried = self._bus_has_no_card = False
        self._opener: threading.Thread | None = None

    def tend(self, now: float) -> None:
        """Starts opening a source if one is needed."""
        failure = next((slot.failure for slot in self.slots if slot.failure), None)
        if failure:
            self._orphans = [device for slot in self.slots for device in slot.rows(now, now)[0]]
            self._orphaned_at = now
            self._failures[self._source] = failure
            self._problems = self._explain(working=True)
            self._open(self._sources[self._sources.index(self._source) + 1 :])
        elif not self.slots and now >= self._retry_at and not self.is_opening():
            self._open(self._sources)

    def wait(self, seconds: float) -> None:
        if self._opener:
            self._opener.join(seconds)

    def is_opening(self) -> bool:
        return self._opener is not None and self._opener.is_alive()

    def is_long_shot(self) -> bool:
        """It is trying a tool that happens to be installed, with no sign of a card for it."""
        return self._source != self._sources[0] and self._bus_has_no_card

    def _give_way(self) -> None:
        """A tool takes a core for some time, which the first readings of another make's cards may need."""
        if any(map(graphics_devices, PCI_VENDORS)):
            time.sleep(max(0.0, self._long_shots_at - time.monotonic()))

    def _open(self, sources: list[str]) -> None:
        failed, self.slots = self.slots, []
        self._opener = threading.Thread(target=self._try_each, args=[sources, failed], daemon=True)
        self._opener.start()

    def _try_each(self, sources: list[str], failed: list[Slot]) -> None:
        for slot in failed:
            slot.probe.close()
        slots = []
        for source in sources:
            self._source = source
            if self.is_long_shot():
                self._give_way()
            self._announce(self.name)
            try:
                probes = open_source(self.name, source, self._interval)
            except SourceError as error:
                self._failures[source] = error
                self._bus_has_no_card = sys.platform == "linux" and not why_unread(self.name)
                continue
            self._failures.pop(source, None)
            for probe in probes:
                probe.thrifty = self._thrifty
                key = probe.expected[0]["id"] if len(probe.expected) == 1 else source
                slots.append(Slot(probe, key, self._interval, self._not_before.get(key, 0.0)))
            break
        self._problems = self._explain(working=bool(slots))
        has_no_card = not (slots or self._problems or self._orphans)
        self._retry_at = math.inf if has_no_card else time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)
        self._opened_at = self._opened_at or time.monotonic()
        self.slots, self._tried = slots, True

    def _explain(self, working: bool) -> list[Problem]:
        """A source that is merely absent is worth a line only if it was forced, or a card goes unread."""
        if not working and any(error.code == "driver-mismatch" for error in self._failures.values()):
            return [new_problem("driver-mismatch", MISMATCH)]  # every other failure follows from this one
        cause = None if working else why_unread(self.name)
        missed = self._forced or self._orphans or (cause and cause["code"] == "no-source")
        problems = [cause] if cause else []
        for error in self._failures.values():
            if error.code != ABSENT:
                problems.append(new_problem(error.code, str(error)))
            elif missed and not working:
                problems.append(new_problem("source-missing", str(error)))
        return problems

    def rows(self, lap_began: float, now: float) -> tuple[list[Device], list[Problem]]:
        devices: list[Device] = []
        problems = list(self._problems)
        for slot in self.slots:
            rows, faults = slot.rows(lap_began, now)
            devices += rows
            problems += faults
        if not devices:
            age_s = now - self._orphaned_at
            devices = [without_readings(row, "stale", row["age_s"] + age_s) for row in self._orphans]
        return devices, problems

    def starting(self) -> Problem | None:
        """Says that the first try at a source is still under way, or has yet to give its first readings."""
        unread = time.monotonic() < self._opened_at + STALE_AFTER_S and not all(s.read_at for s in self.slots)
        if not (unread if self._tried else self.is_opening()):
            return None
        message = f"Waiting for {self._source} to answer. If this lasts, look in the kernel log."
        return new_problem("starting", message)
