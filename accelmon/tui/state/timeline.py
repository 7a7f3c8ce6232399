"""What the graphs show: which reading, over how long, and up to when."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from accelmon.telemetry.metrics import LOAD, METRICS, TRACED, Metric
from accelmon.tui.state.history import DEPTH_S

_HOUR_S, _DAY_S = 3600, 86400
SPANS_S = (60, 300, 900, _HOUR_S, 4 * _HOUR_S, _DAY_S, 7 * _DAY_S, 30 * _DAY_S)
# Each is a whole number of the history's buckets, so that a column keeps its height as it moves left.
_STEPS_S = (
    0.5,
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    180,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    10800,
    21600,
    43200,
    86400,
)
_FIRST = ("utilization_percent", "memory_used_bytes", "power_w", "temperature_c", "clock_mhz")
GRAPHED = tuple(METRICS[key] for key in dict.fromkeys([*_FIRST, *TRACED]))
VISIT_S = 15  # how long a chosen result keeps the graphs in the past


@cache
def _step_s(span_s: int, columns: int) -> float:
    """A narrow graph shows less time rather than lose all its shape."""
    return min(_STEPS_S, key=lambda step: abs(math.log(step * max(columns, 45) / span_s)))


@dataclass
class Timeline:
    metric: Metric = LOAD
    span_s: int = SPANS_S[0]
    end: float | None = None  # None: follow the newest reading
    depth_s: int = DEPTH_S  # how far back there may be readings
    returns_at: float | None = None  # from the result that it shows
    _before: tuple[int, float | None] = (SPANS_S[0], None)

    def step_s(self, columns: int) -> float:
        return _step_s(self.span_s, columns)

    def next_metric(self, is_known: Callable[[Metric], bool]) -> None:
        place = GRAPHED.index(self.metric) + 1
        self.metric = next((m for m in GRAPHED[place:] if m.key in _FIRST or is_known(m)), GRAPHED[0])

    def zoom(self, steps: int) -> None:
        spans = [span_s for span_s in SPANS_S if span_s <= self.depth_s]
        self.span_s = spans[min(len(spans) - 1, max(0, spans.index(self.span_s) + steps))]
        self.returns_at = None

    def toggle_pause(self, now: float) -> None:
        self.end, self.returns_at = now if self.end is None else None, None

    def look(self, direction: int, now: float) -> None:
        end = (now if self.end is None else self.end) + direction * self.span_s / 4
        self.end, self.returns_at = None if end >= now else max(end, now - self.depth_s), None

    def show(self, start: float, end: float, now: float) -> None:
        """For a while, moves and widens the view, only as far as it takes to hold this span."""
        self.release()
        self._before, self.returns_at = (self.span_s, self.end), now + VISIT_S
        # The view is within a factor of 1.6 of its nominal span.
        enough_s = next((span_s for span_s in SPANS_S if span_s >= 2 * (end - start)), self.depth_s)
        self.span_s = max(self.span_s, min(enough_s, self.depth_s))
        self.end = None if start > now - 0.6 * self.span_s else min(now, end + self.span_s / 10)

    def release(self, now: float = math.inf) -> None:
        """Undoes `show`, if its time is up."""
        if self.returns_at is not None and now >= self.returns_at:
            (self.span_s, self.end), self.returns_at = self._before, None
