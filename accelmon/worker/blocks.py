"""The timings of one case, and when there are enough of them."""

import math
from statistics import median, quantiles

from accelmon.worker.protocol import Seconds

MOST_TIMINGS = 2048
NOISY_SPREAD = 0.10  # the interquartile range, over the median

_TARGET_ERROR = 0.01
_ENOUGH_TO_CONVERGE = 5
_FEWEST = 3
_PATIENCE_S = 5  # a call so slow that it cannot make the fewest blocks in this time makes fewer


def summarise(timings: list[float]) -> Seconds:
    iqr = None
    if len(timings) >= _FEWEST:
        lower, _, upper = quantiles(timings, n=4, method="inclusive")
        iqr = upper - lower
    return {"median": median(timings), "iqr": iqr, "min": min(timings), "n": len(timings)}


def is_noisy(seconds: Seconds) -> bool:
    return (seconds["iqr"] or 0) > NOISY_SPREAD * seconds["median"]


def median_error(timings: list[float]) -> float:
    """The median's standard error over the median, estimated from the quartiles as for a normal spread."""
    seconds = summarise(timings)
    return 0.93 * (seconds["iqr"] or 0) / math.sqrt(seconds["n"]) / seconds["median"]


class Blocks:
    """Seconds a call, in order. Past MOST_TIMINGS, neighbours are averaged: none is dropped."""

    def __init__(self, min_time_s: float) -> None:
        self.min_time_s = min_time_s
        self.cap_s = min_time_s + min(max(min_time_s / 4, 0.2), 2)
        self.calls = 0
        self.elapsed_s = 0.0
        self.merged = 1  # how many blocks each timing stands for
        self._full: list[float] = []
        self._filling: list[float] = []

    def add(self, seconds: float, calls: int) -> None:
        self.calls += calls
        self.elapsed_s += seconds
        self._filling.append(seconds / calls)
        if len(self._filling) == self.merged:
            self._full, self._filling = self.timings, []
        if len(self._full) == MOST_TIMINGS:
            self._full = [(a + b) / 2 for a, b in zip(self._full[::2], self._full[1::2], strict=True)]
            self.merged *= 2

    @property
    def timings(self) -> list[float]:
        return self._full + ([sum(self._filling) / len(self._filling)] if self._filling else [])

    def why_enough(self) -> str | None:
        if self.elapsed_s < self.min_time_s:
            return None
        timings = self.timings
        if len(timings) >= _ENOUGH_TO_CONVERGE and median_error(timings) <= _TARGET_ERROR:
            return "converged"
        if self.elapsed_s >= self.cap_s and (len(timings) >= _FEWEST or self.elapsed_s >= _PATIENCE_S):
            return "time-cap"
        return None
