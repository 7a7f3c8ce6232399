"""This machine's history: the screen adds its readings to it, and looks back through it."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from accelmon.common.errors import AccelmonError
from accelmon.metering.trace import GAP
from accelmon.telemetry.sample import Sample, SampleStream, new_problem
from accelmon.tui.state.history import DEPTH_S, Sums

if TYPE_CHECKING:  # loaded by the threads that use them, so as not to delay the first frame
    from accelmon.history.keeper import Keeper
    from accelmon.history.reading import Holding, Idleness

DEPTH_OF_PAST_S = 30 * 86400

_PAGE = 128  # columns
_MOST_PAGES = 16
_SETTLING_S, _SETTLED_S = 8, 80  # what another writer saw just before we opened may not be written yet
_IDLENESS_READ_S = (0, 8, 17, _SETTLED_S)  # after opening
_HOLDINGS_S = 60
_STARTED_S = 1.0


class KeptStream:
    """A stream whose samples are added to the history, and learn from it how long a process has idled."""

    def __init__(self, stream: SampleStream, keeps: bool) -> None:
        self._stream, self._keeps = stream, keeps
        self._keeper: Keeper | None = None
        self._idleness: Idleness = {}
        self._reads = 0
        self._recalled: tuple[int, dict[str, Any]] = 0, {}  # at that second, the processes by device

    def __iter__(self) -> Iterator[Sample]:
        samples = iter(self._stream)
        early: list[Sample] = []
        for sample in samples:
            yield sample
            early.append(sample)
            if (sample["monotonic_s"] or 0) - (early[0]["monotonic_s"] or 0) >= _STARTED_S:
                break
        self._open(early)
        for sample in samples:
            if self._keeper:
                self._keeper.add(sample)
                if fault := self._keeper.fault:
                    sample = {**sample, "problems": [*sample["problems"], new_problem("history", fault)]}
            yield self._with_idleness(sample) if self._idleness else sample

    def _open(self, early: list[Sample]) -> None:
        from accelmon.history.keeper import Keeper

        if self._keeps:
            self._keeper = Keeper()
            for sample in early:
                self._keeper.add(sample)

    def next_read(self, since: float, now: float) -> Callable[[], None] | None:
        """To call in a thread. A process may have worked in the seconds that were unwritten at `since`."""
        if self._reads == len(_IDLENESS_READ_S) or now - since < _IDLENESS_READ_S[self._reads]:
            return None
        self._reads += 1
        return partial(self._recall, now, is_first=self._reads == 1)

    def _recall(self, now: float, is_first: bool) -> None:
        from accelmon.history.reading import confirmed, read_idleness

        with suppress(AccelmonError):  # the graphs read the same file, and say what is wrong
            self._idleness = read_idleness(now) if is_first else confirmed(self._idleness, now)

    def _with_idleness(self, sample: Sample) -> Sample:
        """Once a second, as there may be thousands of processes."""
        from accelmon.history.reading import with_idleness

        if (second := int(sample["time"] or 0)) != self._recalled[0]:
            cards = with_idleness(sample, self._idleness)["devices"]
            self._recalled = second, {card["id"]: card["processes"] for card in cards}
        known = self._recalled[1]
        return {
            **sample,
            "devices": [
                {**card, "processes": known[card["id"]]}
                if card["processes"] and known.get(card["id"])
                else card
                for card in sample["devices"]
            ],
        }

    def close(self) -> None:
        self._stream.close()
        if self._keeper:
            self._keeper.close()


class Past:
    """Answers at once with what it has read, and notes what it lacks for `next_read`."""

    def __init__(self) -> None:
        self.version = 0  # rises with each read
        self.fault: str | None = None
        self._read: dict[Hashable, tuple[Hashable, Any]] = {}  # each with the stamp that it is good for
        self._wanted: dict[Hashable, tuple[Hashable, Callable[[], Any]]] = {}
        self._busy = False

    def _recall(self, key: Hashable, stamp: Hashable, read: Callable[[], Any]) -> Any:
        """An outdated answer serves until the next is in."""
        had, answer = self._read.get(key, (None, None))
        if had != stamp:
            self._wanted[key] = stamp, read
        return answer

    def columns(
        self, name: str, key: str, step_s: float, first: int, count: int, since: float, now: float
    ) -> Sums | None:
        """Of the time that the screen, open `since`, does not itself remember. None if there is nothing."""
        quarter_s = DEPTH_S / 4
        until = max(since, (now // quarter_s - 2) * quarter_s)
        stamp = until, min(now - since, _SETTLED_S) // _SETTLING_S
        found = None
        for page in range(first // _PAGE, (min(first + count - 1, int(until // step_s))) // _PAGE + 1):
            read = partial(_read_page, key, step_s, page, until)
            held = (self._recall((key, step_s, page), stamp, read) or {}).get(name, ())
            for place, column in enumerate(held, page * _PAGE - first):
                if column and 0 <= place < count:
                    found = found or Sums([0.0] * count, [0.0] * count, [GAP] * count)
                    found.totals[place], found.seconds[place] = column.mean * column.seconds, column.seconds
                    found.peaks[place] = column.peak
        return found

    def holdings(self, start: float, end: float, now: float) -> "list[Holding]":
        grain_s = 2 ** math.ceil(math.log2(end - start)) / 4  # so that a moving view seldom asks anew
        low, high = start // grain_s * grain_s, (end // grain_s + 1) * grain_s
        stamp = now // _HOLDINGS_S if high > now - _HOLDINGS_S else 0
        return self._recall((low, high), stamp, partial(_read_holdings, low, high)) or []

    def next_read(self) -> Callable[[], None] | None:
        """To call in a thread: it reads what the last frame lacked."""
        wanted, self._wanted = self._wanted, {}
        if self._busy or not wanted:
            return None
        self._busy = True
        return partial(self._read_all, wanted)

    def _read_all(self, wanted: dict[Hashable, tuple[Hashable, Callable[[], Any]]]) -> None:
        fresh, fault = {}, None
        for key, (stamp, read) in wanted.items():
            try:
                fresh[key] = stamp, read()
            except AccelmonError as error:
                fresh[key], fault = (stamp, None), str(error)
        older = [item for item in self._read.items() if item[0] not in fresh]
        self._read, self.fault = dict(older[-_MOST_PAGES:]) | fresh, fault
        self._busy = False
        self.version += 1


def _read_page(key: str, step_s: float, page: int, until: float) -> object:
    from accelmon.history.reading import read_columns

    return read_columns(key, step_s, page * _PAGE, _PAGE, until)


def _read_holdings(start: float, end: float) -> object:
    from accelmon.history.reading import read_holdings

    return read_holdings(start, end)
