"""Why is it slow? Judges a job window by window, in memory that does not grow."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from accelmon.common.units import format_bytes, format_clock
from accelmon.metering.diagnosis.cards import Cards
from accelmon.metering.diagnosis.window import BARELY_USED, Usage, Window
from accelmon.metering.records import Finding
from accelmon.metering.rules import Pids
from accelmon.telemetry.sample import Sample

WINDOW_S = 20.0
_LASTING_SHARE = 0.2  # of the job; a fault seen for less, such as a slow start, is dropped once it has passed
_MAX_POINTS = 240
_MIN_GROWTH_BYTES = 32 * 2**20

_Key = tuple[str, str | None]  # code, device


class _Growth:
    """Follows the floor under a memory figure, which a sawtooth leaves level and a leak raises."""

    def __init__(self) -> None:
        self._points: list[tuple[float, int]] = []  # the start of a stretch, and its lowest value
        self._stretch_s = 0.0

    def add(self, time: float, size: int) -> None:
        if self._points and time - self._points[-1][0] < self._stretch_s:
            self._points[-1] = (self._points[-1][0], min(size, self._points[-1][1]))
            return
        if len(self._points) == _MAX_POINTS:
            pairs = zip(self._points[::2], self._points[1::2], strict=True)
            self._points = [(first[0], min(first[1], second[1])) for first, second in pairs]
            self._stretch_s = (time - self._points[0][0]) / len(self._points)
        self._points.append((time, size))

    def evidence(self) -> str | None:
        """Leaves out the first third, when every job grows. Each sixth after it must be higher again."""
        part = len(self._points) // 6
        if not part:
            return None
        late = self._points[-4 * part :]
        floors = [min(late[at : at + part], key=lambda point: point[1]) for at in range(0, len(late), part)]
        (began, first), (ended, last) = floors[0], floors[-1]
        steady = all(after[1] - before[1] > (last - first) / 8 for before, after in pairwise(floors))
        if not steady or last - first < max(_MIN_GROWTH_BYTES, 0.02 * first):
            return None
        rate = format_bytes((last - first) / (ended - began) * 60)
        rise = f"{format_bytes(first)} to {format_bytes(last)}"
        return f"{rise} in {format_clock(ended - began)}, {rate} a minute"


class Diagnosis:
    """Times are seconds since the job began."""

    def __init__(self, cards: Cards, window_s: float = WINDOW_S) -> None:
        self.window_s = window_s
        self._cards = cards
        self._window = Window()
        self._judged_s = 0.0
        self._latest: dict[_Key, Finding] = {}
        self._seconds: dict[_Key, float] = defaultdict(float)
        self._current: set[_Key] = set()
        self._maybe_start_up: set[_Key] = set()  # warming up runs small kernels, so one window proves little
        self._host, self._gpu = _Growth(), _Growth()

    def add_sample(self, time: float, sample: Sample, pids: Pids) -> None:
        self._window.add_sample(time, sample, pids)

    def add_look(self, time: float, usage: Usage) -> bool:
        """True when it ends a window, so that there is a new verdict."""
        self._window.add_look(usage.members)
        if usage.private_bytes:
            self._host.add(time, usage.private_bytes)
        if self._cards.memory_bytes and self._cards.memory_scope == "process":
            self._gpu.add(time, self._cards.memory_bytes)
        if time - self._judged_s < self.window_s:
            return False
        is_first = not self._judged_s
        self._judge(time)
        for key in self._maybe_start_up - self._current:
            del self._latest[key], self._seconds[key]
        self._maybe_start_up = {key for key in self._current if is_first and key[0] == BARELY_USED}
        return True

    def _judge(self, time: float) -> None:
        found = {(found["code"], found["device"]): found for found in self._window.findings(self._cards.used)}
        for key in found:
            self._seconds[key] += time - self._judged_s
        self._latest |= found
        self._current = set(found)
        self._window, self._judged_s = Window(), time

    def finish(self, time: float) -> list[Finding]:
        if time - self._judged_s >= self.window_s / 4:
            self._judge(time)
        self._current, self._maybe_start_up = set(), set()
        return self.findings() if self._judged_s else []

    def findings(self) -> list[Finding]:
        found = list(self._unused())
        for key, finding in self._latest.items():
            seconds = self._seconds[key]
            lasts = key in self._current or seconds >= _LASTING_SHARE * self._judged_s
            if lasts and key not in self._maybe_start_up:
                when = f"seen over {format_clock(seconds)} of {format_clock(self._judged_s)}"
                found.append({**finding, "evidence": f"{finding['evidence']}; {when}"})
        return [*found, *self._growing()]

    def _unused(self) -> Iterator[Finding]:
        uses = self._cards.uses
        if not uses or "cpu" in self._cards.pinned or not all(use.untouched for use in uses.values()):
            return
        watched = format_clock(self._judged_s)
        if held := [card for card, use in uses.items() if use.held]:
            remedy = "Check that both the model and its batches are moved to it."
            evidence = f"it held {', '.join(held)}, which stayed idle for {watched}"
        else:
            remedy = "Check that the framework is a GPU build and sees the card; see `accelmon doctor`."
            quiet = not any(use.worked for use in uses.values())
            seen = "every GPU stayed idle" if quiet else "none of its processes held a GPU"
            evidence = f"{seen} for {watched}"
        yield Finding(
            code="gpu-unused", device=None, message=f"The GPU was never used. {remedy}", evidence=evidence
        )

    def _growing(self) -> Iterator[Finding]:
        if self._judged_s < self.window_s:  # too soon to tell from loading
            return
        for device, where, growth in (("cpu", "Host", self._host), (None, "GPU", self._gpu)):
            if evidence := growth.evidence():
                remedy = "Look for a list or a cache that is added to each step."
                message = f"{where} memory keeps growing. {remedy}"
                yield Finding(code="memory-growth", device=device, message=message, evidence=evidence)
