"""What every source is made of.

A source is a function that takes the sampling interval and returns probes, or raises SourceError.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from accelmon.telemetry.sample import Device, Problem

STALE_AFTER_S = 1.5  # how long a read may be overdue
UNTOLD_LAG_S = 1.0  # of a mean that is worked out as it is asked for, over a time that nothing tells
ABSENT = "absent"  # the code of a source that has nothing to read here, which is no fault
NEWCOMER_S = 30.0  # for so long a new process waits for no turn, as it may not last
_TURNS_PER_S, _SHORTEST_TURN_S, _LONGEST_TURN_S = 100, 0.5, 5.0


class SourceError(Exception):
    """The source does not work, so the vendor's next one is tried."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class DeviceLostError(Exception):
    """The card does not answer. It keeps its row and is asked again."""


class Probe(ABC):
    """One card, or all that one tool reports. It may block for ever without holding up another probe."""

    period_s = 0.0  # the least time from the end of one read to the next
    takes_s = 0.0  # how long a read should take, if that is known to be long
    thrifty = False  # set for a reader that sums up no energy, so that the counter may be read seldom
    expected: Sequence[Device] = ()  # the rows to show if it never answers
    problems: Sequence[Problem] = ()

    @abstractmethod
    def read(self) -> list[Device]:
        """Returns new dicts each time. Never called again before it has returned."""

    def close(self) -> None:  # noqa: B027  (most probes hold nothing)
        """Ends whatever the probe started."""


class Every:
    """Paces slow reads. The first two are always due, so that a snapshot has its rates."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = 0.0
        self._first = True

    def due(self) -> bool:
        now = time.monotonic()
        if now < self._next:
            return False
        self._next = now if self._first else now + self._seconds - 0.01
        self._first = False
        return True


def next_turn(pid: int, crowd: int, now: float) -> float:
    """When to read a process again. A few are read at every listing; a crowd takes turns, evenly spread."""
    period_s = min(crowd / _TURNS_PER_S, _LONGEST_TURN_S)
    if period_s <= _SHORTEST_TURN_S:
        return now
    return now + period_s * (1 - (now / period_s + pid * 0.618) % 1)


class Rate:
    """How fast a counter grows, per second. None at first, and after it is reset or missed."""

    def __init__(self, wraps_at: float | None = None) -> None:
        self._wraps_at = wraps_at
        self._last: tuple[float, float] | None = None

    def update(self, count: float | None) -> float | None:
        now, last = time.monotonic(), self._last
        self._last = None if count is None else (now, count)
        if count is None or last is None or now <= last[0]:
            return None
        growth = count - last[1]
        if growth < 0 and self._wraps_at:
            growth += self._wraps_at
        return growth / (now - last[0]) if growth >= 0 else None


def scaled(value: float | None, divisor: float) -> float | None:
    return None if value is None else round(value / divisor, 3)


def percent(value: float | None) -> float | None:
    """None for what cannot be a percentage, as drivers put sentinels there."""
    return value if value is not None and 0 <= value <= 100 else None
