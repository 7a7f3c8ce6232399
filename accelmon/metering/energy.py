"""One device's energy: from its counter, and from its power wherever the counter fails."""

from typing import Literal

from accelmon.metering.spans import Mean, Spans, is_whole

MIN_ENERGY_SPAN_S = 1.0  # sensors refresh every 100 ms or slower
_JITTER_S = 0.25  # a step is seen late, so it may hold this much more than its own time
_APART, _APART_W = 0.25, 5.0


class Energy:
    def __init__(self, spans: Spans | None) -> None:
        self._spans = spans
        self._last: tuple[float, float] | None = None  # when the counter last moved, and to what
        self._most_w = 0.0
        self._counted = Mean()
        # The power: since the counter last moved, beside its sound steps, and in place of the others.
        self._since, self._beside, self._bridged = Mean(), Mean(), Mean()

    def add_power(self, watts: float, seconds: float) -> None:
        self._since.add(watts, seconds)

    def add_counter(self, time: float, joules: float | None, most_w: float, longest_s: float) -> None:
        """A step is shared out by time, so no more than `longest_s` of it may lie outside the spans."""
        last = self._last
        # It has not been refreshed, or the driver gives 0 for a read that failed.
        if joules is None or (last and (joules in (0, last[1]) or time <= last[0])):
            return
        self._last, self._most_w = (time, joules), max(most_w, self._most_w)
        since, self._since = self._since, Mean()
        if last:
            step_j, step_s = joules - last[1], time - last[0]
            seconds = self._spans.overlap(last[0], time) if self._spans else step_s
            # A slight step back undoes a slight jump. A reload of the driver sets it far back.
            is_sound = abs(step_j) <= most_w * (step_s + _JITTER_S) and joules > last[1] / 2
            if is_sound and step_s - seconds <= longest_s:
                self._counted.add(step_j / step_s, seconds)
                self._beside = self._beside.join(since)
                return
        self._bridged = self._bridged.join(since)

    def forget_counter(self) -> None:
        self._last = None

    def _trusts_counter(self) -> bool:
        return 0 < (self._counted.value or 0) <= self._most_w

    def total(self) -> tuple[Mean, Literal["counter", "power"]]:
        """Joules as its total, with the time that they cover, and where most of them came from."""
        bridged = self._bridged.join(self._since)
        if not self._trusts_counter():
            return bridged.join(self._beside), "power"
        whole = self._counted.join(bridged)
        return whole, "counter" if is_whole(self._counted.seconds, whole.seconds) else "power"

    def disagreement(self) -> tuple[float, float] | None:
        """Watts by the counter and by the power sensor, if they are far apart over the same time."""
        counted, sensed = self._counted, self._beside
        if not self._trusts_counter() or sensed.seconds < max(MIN_ENERGY_SPAN_S, 0.75 * counted.seconds):
            return None
        watts = counted.value or 0, sensed.value or 0
        return watts if abs(watts[0] - watts[1]) > max(_APART_W, _APART * max(watts)) else None
