"""Choosing each vendor's source, cheapest first, and moving on when one fails."""

import threading
import time
from collections.abc import Callable
from importlib import import_module

from accelmon.telemetry.sample import Device, Problem, new_problem, without_readings
from accelmon.telemetry.sampling.slots import Slot
from accelmon.telemetry.sources import SOURCES
from accelmon.telemetry.sources.base import ABSENT, Probe, SourceError
from accelmon.telemetry.sources.diagnosis import why_unread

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
    ) -> None:
        self.name = name
        self.slots: list[Slot] = []
        self._forced = forced
        self._sources = [forced] if forced else list(SOURCES[name])
        self._interval, self._not_before, self._announce = interval, not_before, announce
        self._source = self._sources[0]
        self._failures: dict[str, SourceError] = {}
        self._problems: list[Problem] = []
        self._orphans: list[Device] = []  # what a source showed before it failed
        self._orphaned_at = 0.0
        self._retry_at, self._retry_s = not_before.get(name, 0.0), _FIRST_RETRY_S
        self._opener: threading.Thread | None = None

    def tend(self, now: float) -> bool:
        """Starts opening a source if one is needed, and says so."""
        failure = next((slot.failure for slot in self.slots if slot.failure), None)
        if failure:
            self._orphans = [
                device for slot in self.slots for device in slot.rows(now, now)[0]
            ] or self._orphans
            self._orphaned_at = now
            self._failures[self._source] = failure
            self._problems = self._explain()
            failed, self.slots = self.slots, []
            for slot in failed:
                slot.probe.close()
            self._open(self._sources[self._sources.index(self._source) + 1 :])
        elif not self.slots and now >= self._retry_at and not self._is_opening():
            self._open(self._sources)
        else:
            return False
        return True

    def wait(self, deadline: float) -> None:
        if self._opener:
            self._opener.join(max(0.0, deadline - time.monotonic()))

    def _is_opening(self) -> bool:
        return self._opener is not None and self._opener.is_alive()

    def _open(self, sources: list[str]) -> None:
        self._opener = threading.Thread(target=self._try_each, args=[sources], daemon=True)
        self._opener.start()

    def _try_each(self, sources: list[str]) -> None:
        slots = []
        for self._source in sources:
            self._announce(self.name)
            try:
                probes = open_source(self.name, self._source, self._interval)
            except SourceError as error:
                self._failures[self._source] = error
                continue
            self._failures.pop(self._source, None)
            for probe in probes:
                key = probe.expected[0]["id"] if len(probe.expected) == 1 else self._source
                slots.append(Slot(probe, key, self._not_before.get(key, 0.0)))
            break
        self._problems = self._explain(working=bool(slots))
        self._retry_at = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)
        self.slots = slots

    def _explain(self, working: bool = False) -> list[Problem]:
        """A source that is merely absent is worth a line only if it was forced, or nothing reads a card."""
        cause = None if working else why_unread(self.name)
        faults = {error.code: error for error in reversed(self._failures.values())}
        if "driver-mismatch" in faults:  # every other failure follows from this one
            return [new_problem("driver-mismatch", str(faults["driver-mismatch"]))]
        problems = [cause] if cause else []
        for error in self._failures.values():
            if error.code != ABSENT:
                problems.append(new_problem(error.code, str(error)))
            elif self._forced or (cause and cause["code"] == "no-source"):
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
            first_try = not self._failures or self._source not in self._failures
            if first_try and (self._is_opening() or any(slot.busy for slot in self.slots)):
                problems.append(new_problem("starting", f"Waiting for {self._source} to answer."))
        return devices, problems
