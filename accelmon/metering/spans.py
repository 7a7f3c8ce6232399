"""The stretches of time that count, and how much of them a figure rests on."""

from dataclasses import dataclass, field


@dataclass
class Spans:
    """The last may be open, and then ends at infinity."""

    edges: list[tuple[float, float]] = field(default_factory=list)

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
    _owed_s: float = 0.0

    def weigh(self, seconds: float, counts: bool) -> float:
        """A reading's weight in a mean. The first that counts stands in for those before it that did not."""
        self.read_s += seconds
        self._owed_s += seconds
        if not counts:
            return 0.0
        self.counted_s += seconds
        weight, self._owed_s = self._owed_s, 0.0
        return weight


def is_whole(read_s: float, span_s: float) -> bool:
    return span_s - read_s <= max(0.05 * span_s, min(0.5, 0.25 * span_s))


def is_enough(read_s: float, counted_s: float, span_s: float) -> bool:
    """The one rule for whether a figure is given."""
    return read_s >= 0.75 * span_s and counted_s >= span_s / 3
