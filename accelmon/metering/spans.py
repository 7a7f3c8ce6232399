"""The stretches of time that count, and how much of them a figure rests on."""

import math
from dataclasses import dataclass, field

# A sensor that lags by no more tells of a command's first moment better than a later reading would.
_PROMPT_S = 0.25


@dataclass
class Spans:
    """The last may be open, and then ends at infinity."""

    edges: list[tuple[float, float]] = field(default_factory=list)
    steady: bool = True  # the same work goes on throughout them, as in a benchmark

    def overlap(self, start: float, end: float) -> float:
        return sum(max(0.0, min(end, high) - max(start, low)) for low, high in self.edges)

    def hold(self, start: float, end: float) -> bool:
        return any(low <= start and end <= high for low, high in self.edges)


@dataclass(slots=True)
class Mean:
    """Weighted by time."""

    total: float = 0.0
    seconds: float = 0.0

    def add(self, value: float, seconds: float) -> None:
        self.total += value * seconds
        self.seconds += seconds

    def join(self, other: "Mean") -> "Mean":
        return Mean(self.total + other.total, self.seconds + other.seconds)

    @property
    def value(self) -> float | None:
        return self.total / self.seconds if self.seconds else None


@dataclass(slots=True)
class Coverage:
    """The seconds of the spans for which one figure was read."""

    read_s: float = 0.0
    counted_s: float = 0.0  # by readings that tell of no time outside the spans
    lag_s: float = 0.0  # the sensor's
    doubt: float = 0.0  # how far a mean's total would move if the readings that did not count were true
    before: float = 0.0  # the last reading before the spans
    _early: Mean = field(default_factory=Mean)  # the readings that did not count, since one did

    def weigh(self, value: float, seconds: float, counts: bool, steady: bool) -> Mean:
        """What a reading adds to a mean. One that counts stands in for those before it that did not."""
        self.read_s += seconds
        if not counts:
            if not steady and self.lag_s <= _PROMPT_S:
                return Mean(value * seconds, seconds)
            self._early.add(value, seconds)
            return Mean()
        self.counted_s += seconds
        early, self._early = self._early, Mean()
        read = early.value if early.value is not None else value
        # A lag can only mix what came before with what came after. Anything else was the job's own doing.
        is_own = not (steady or min(self.before, value) <= read <= max(self.before, value))
        if is_own or math.isclose(read, value):
            self.counted_s += early.seconds
            return early.join(Mean(value * seconds, seconds))
        self.doubt += abs(value - read) * early.seconds
        return Mean(value * (early.seconds + seconds), early.seconds + seconds)


def is_whole(read_s: float, span_s: float) -> bool:
    return span_s - read_s <= max(0.05 * span_s, min(0.5, 0.25 * span_s))


def is_enough(read_s: float, counted_s: float, span_s: float) -> bool:
    """The one rule for whether a figure is given."""
    return read_s >= 0.75 * span_s and counted_s >= span_s / 3
