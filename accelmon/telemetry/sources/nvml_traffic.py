"""PCIe traffic on a card without GPM. Both ways of telling it need time, so they have a thread.

The driver's byte counters have 32 bits, and a Gen4 x16 link can wrap them in 0.13 s: they must be read more
often than that, whatever the pace of the samples. Where there are none, a call blocks for 20 ms a direction.
"""

import math
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

from accelmon.telemetry.sample import Link, link_bytes_per_s
from accelmon.telemetry.sources.base import DeviceLostError
from accelmon.telemetry.sources.nvml_calls import Calls
from accelmon.telemetry.sources.nvml_gauges import ByteCounters
from accelmon.telemetry.sources.nvml_gpm import TRAFFIC

_WRAP = 2**32
_SENT, _RECEIVED = 0, 1
_GLIMPSE_S = 0.02
_FIRST_STEP_S, _LONGEST_STEP_S = 0.04, 0.1  # the first ends in time for a snapshot
_WATCH_S = 1.2  # after a read. No longer, or a card that is seldom read could never fall asleep
_THRIFTY_PERIOD_S = _RETRY_S = 1.9
_HOLD_S = 0.5  # how long a figure stands once the next is overdue


class _Totals(NamedTuple):
    """Over all the time that the link was watched."""

    sent: float = 0.0
    received: float = 0.0
    seconds: float = 0.0
    until: float = 0.0  # by the monotonic clock


class _Counts(NamedTuple):
    sent: int
    received: int
    asked: float
    answered: float


def _wrap_s(link: Link | None) -> float:
    """The least time in which the link can wrap a counter. An idle link may speed up at any moment."""
    generation, width = (link and link["max_generation"]) or 5, (link and link["max_width"]) or 16
    return _WRAP / link_bytes_per_s(generation, width)


class Traffic:
    """Its figures are means since the last update. For the thrifty they are of one step, now and then."""

    def __init__(self, calls: Calls, link: Link | None, thrifty: bool) -> None:
        self.figures: dict[str, float] = {}  # empty while they are unknown
        self.since = math.inf  # the earliest moment that they may tell of
        self._calls, self._counters = calls, ByteCounters(calls)
        self._wrap_s = _wrap_s(link)
        self._period_s, self._watch_s = (_THRIFTY_PERIOD_S, 0.0) if thrifty else (0.0, _WATCH_S)
        self._totals = self._taken = _Totals(until=time.monotonic())  # the thread replaces the first
        self._last: _Counts | None = None
        self._due = self._watch_until = self._expires = self._updated_at = 0.0
        self._is_watching = False
        self._orders: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def update(self, now: float) -> None:
        """Never waits. Updates that come often enough read the counters themselves, which is far cheaper."""
        keeps_up = (
            self._last is not None and now - self._updated_at < 0.85 * self._wrap_s and not self._period_s
        )
        self._updated_at, self._watch_until = now, 0.0 if keeps_up else now + self._watch_s
        if keeps_up and not self._is_watching:
            self._step()
        totals, taken = self._totals, self._taken
        if totals is not taken:
            seconds = totals.seconds - taken.seconds
            grown = (totals.sent - taken.sent, totals.received - taken.received)
            self.figures = {key: round(size / seconds) for key, size in zip(TRAFFIC, grown, strict=True)}
            self.since, self._taken, self._expires = taken.until, totals, now + self._period_s + _HOLD_S
        elif now > self._expires:
            self.figures, self.since = {}, math.inf
        if not (keeps_up or self._is_watching) and now >= self._due:
            self._is_watching, self._due = True, now + self._period_s
            self._taken = self._totals = self._totals._replace(until=now)
            self._orders.put(True)

    def close(self) -> None:
        self._watch_until = 0.0
        self._orders.put(False)

    def _work(self) -> None:
        with suppress(DeviceLostError):  # the card's own read says so
            while self._orders.get():
                if not (self._count() or self._glimpse()):
                    if self._counters.refused and self._calls.refuses("PcieThroughput", _SENT):
                        return
                    self._due = time.monotonic() + _RETRY_S
                self._is_watching = False

    def _add(self, sent: float, received: float, seconds: float) -> None:
        old = self._totals
        self._totals = _Totals(
            old.sent + sent, old.received + received, old.seconds + seconds, time.monotonic()
        )

    def _step(self) -> bool:
        """Reads the counters, and adds what they grew by. False if they do not answer."""
        last, asked = self._last, time.monotonic()
        counts, now = self._counters.read(), time.monotonic()
        self._last = counts and _Counts(*counts, asked, now)
        if counts and last and now - last.asked < self._wrap_s:  # a step that came late may hide a wrap
            self._add(
                (counts[0] - last.sent) % _WRAP, (counts[1] - last.received) % _WRAP, now - last.answered
            )
        return bool(counts)

    def _count(self) -> bool:
        """False if the counters do not answer."""
        step_s = min(0.7 * self._wrap_s, _LONGEST_STEP_S)
        self._last = None
        answers = self._step()
        while answers:
            time.sleep(step_s if self._totals.seconds else min(step_s, _FIRST_STEP_S))
            if (answers := self._step()) and time.monotonic() >= self._watch_until:
                break
        return answers

    def _glimpse(self) -> bool:
        """False if the driver does not answer."""
        while True:
            sent, received = (self._calls.number("PcieThroughput", way) for way in (_SENT, _RECEIVED))
            if sent is None or received is None:
                return False
            self._add(1024 * sent * _GLIMPSE_S, 1024 * received * _GLIMPSE_S, _GLIMPSE_S)
            if time.monotonic() + _LONGEST_STEP_S >= self._watch_until:
                return True
            time.sleep(_LONGEST_STEP_S)
