"""How often NVIDIA's load sensor is refreshed: from 1/6 s to 1 s, by product."""

import math
from collections.abc import Iterable
from itertools import pairwise

_SLOWEST_S, _FASTEST_S = 1.0, 0.15
INSTANT_POWER_LAG_S, MEAN_POWER_LAG_S = 0.2, 1.1  # each is refreshed every 0.1 s at worst


class LoadPace:
    """The slowest is assumed until the driver's history, or two changes of the value, show better."""

    def __init__(self) -> None:
        self.told = False  # by the driver
        self._period_s = _SLOWEST_S
        self._value: object = None
        self._read_at: float | None = None
        self._unchanged_at = -math.inf  # the last read before the latest change

    @property
    def lag_s(self) -> float:
        """A reading is the mean of one period, and then stands for the next."""
        return round(2 * self._period_s, 2)

    def take_history(self, stamps_s: Iterable[float]) -> None:
        steps = sorted(later - earlier for earlier, later in pairwise(sorted(set(stamps_s))))
        if len(steps) >= 3:
            median = (steps[len(steps) // 2] + steps[~(len(steps) // 2)]) / 2  # `statistics` is slow to load
            self._period_s, self.told = min(max(median, _FASTEST_S), _SLOWEST_S), True

    def take_reading(self, now: float, value: object) -> None:
        if not self.told and self._read_at is not None and value != self._value:
            # Two refreshes fell within this time, however unevenly it was read.
            self._period_s = max(_FASTEST_S, min(self._period_s, now - self._unchanged_at))
            self._unchanged_at = self._read_at
        self._value, self._read_at = value, now
