"""What the graphs show: which reading, over how long, and up to when."""

import math
from dataclasses import dataclass
from functools import cache

from accelmon.telemetry.metrics import METRICS, TRACED, Metric
from accelmon.tui.state.history import DEPTH_S

SPANS_S = (60, 300, 900, 3600, 4 * 3600, DEPTH_S)
# Each is a whole number of the history's buckets, so that a column keeps its height as it moves left.
_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600)
GRAPHED = tuple(METRICS[key] for key in TRACED)


@cache
def _step_s(span_s: int, columns: int) -> float:
    """A narrow graph shows less time rather than lose all its shape."""
    return min(_STEPS_S, key=lambda step: abs(math.log(step * max(columns, 45) / span_s)))


@dataclass
class Timeline:
    metric: Metric = GRAPHED[0]
    span_s: int = SPANS_S[0]
    end: float | None = None  # None: follow the newest reading
    _before: tuple[int, float | None] | None = None

    def step_s(self, columns: int) -> float:
        return _step_s(self.span_s, columns)

    def release(self) -> None:
        """Undoes `show`."""
        if self._before:
            self.span_s, self.end = self._before
            self._before = None

    def next_metric(self) -> None:
        self.metric = GRAPHED[(GRAPHED.index(self.metric) + 1) % len(GRAPHED)]

    def zoom(self, steps: int) -> None:
        self.span_s = SPANS_S[min(len(SPANS_S) - 1, max(0, SPANS_S.index(self.span_s) + steps))]

    def look(self, direction: int, now: float) -> None:
        end = (now if self.end is None else self.end) + direction * self.span_s / 4
        self.end = None if end >= now else max(end, now - DEPTH_S)

    def show(self, start: float, end: float, now: float) -> None:
        """Moves and widens the view only as far as it takes to hold this span."""
        self.release()
        self._before = self.span_s, self.end
        # The view is within a factor of 1.6 of its nominal span.
        self.span_s = max(self.span_s, next((s for s in SPANS_S if s >= 2 * (end - start)), DEPTH_S))
        self.end = None if start > now - 0.6 * self.span_s else min(now, end + self.span_s / 10)
