"""Keeping the history, for a screen or the recorder: samples go in, and a thread of its own does the rest."""

import math
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from accelmon.common.crashes import NO_MORE_PROCESSES, explain
from accelmon.common.database import CorruptError, StoreError
from accelmon.common.machine import is_here
from accelmon.history.database import history_path, reading, writing
from accelmon.history.pieces import Cutter, Reading
from accelmon.history.storing import store
from accelmon.telemetry.sample import Device, Sample, all_devices, lasting_name

# The golden section of a second. Readings this far apart fall evenly over a cycle of any round length.
INTERVAL_S = (3 - math.sqrt(5)) / 2
WRITE_EVERY_S = 15.0
_TAKE_OVER_S = 2 * WRITE_EVERY_S  # from another writer that has fallen silent
_MOST_SAMPLES = 500  # while a disk hangs
_MOST_PIECES = 180  # of each device, while the file cannot be written: about ten minutes
_CLOSING_S = 0.5


@dataclass
class _Track:
    device: Device
    waiting: list[Reading] = field(default_factory=list)
    cutter: Cutter = field(default_factory=Cutter)

    def leave_to_another(self, recorded: Iterable[tuple[float, float]]) -> bool:
        """If another writer is at work on it, keeps only the readings that it has yet to cover."""
        first, last = self.waiting[0].time, self.waiting[-1].time
        for start, stop in recorded:
            if start <= first <= stop:
                covered = [start <= each.time <= stop for each in self.waiting]
                del self.waiting[: [*covered, False].index(False) - 1]
                self.cutter.stop()
                return last - stop < _TAKE_OVER_S
        return False

    def meter(self) -> None:
        for each in self.waiting:
            self.cutter.add(each)
        self.waiting = []
        self.cutter.cut()
        del self.cutter.pieces[:-_MOST_PIECES]


class Writer:
    """One that `gives_way` meters only the devices that nobody else is recording."""

    def __init__(self, gives_way: bool) -> None:
        self.note: str | None = None  # of a damaged file that was set aside
        self._gives_way = gives_way
        self._tracks: dict[str, _Track] = {}

    def write(self, samples: Iterable[Sample], last: bool = False) -> bool:
        """Was there anything to write? What the file refuses is offered again by the next call."""
        for sample in samples:
            if (time := sample["time"]) is not None and (monotonic_s := sample["monotonic_s"]) is not None:
                for device in all_devices(sample):
                    if not (track := self._tracks.get(name := lasting_name(device))):
                        track = self._tracks[name] = _Track(device)
                    track.device = device
                    track.waiting.append(Reading(time, monotonic_s, device))
        waiting = {name: track for name, track in self._tracks.items() if track.waiting}
        recorded = (
            _recorded(min(t.waiting[0].time for t in waiting.values())) if waiting and self._gives_way else {}
        )
        for name, track in waiting.items():
            if not track.leave_to_another(recorded.get(name, ())) or last:
                track.meter()
        if not any(track.cutter.pieces for track in self._tracks.values()):
            return False
        try:
            self._store()
        except CorruptError:
            self._set_aside()
            self._store()
        return True

    def _store(self) -> None:
        batches = [
            (track.device, track.cutter.pieces) for track in self._tracks.values() if track.cutter.pieces
        ]
        with writing() as database:
            store(database, batches)
        for _, pieces in batches:
            pieces.clear()

    def _set_aside(self) -> None:
        path, aside = history_path(), history_path(".damaged")
        with suppress(OSError):  # the next write says what is wrong
            path.replace(aside)
            history_path(".sqlite-journal").unlink(missing_ok=True)
            self.note = f"The history was damaged, so a new one was begun. The old file is now {aside}."


def _recorded(since: float) -> dict[str, list[tuple[float, float]]]:
    query = "SELECT lasting_name, start, stop FROM recorded JOIN devices ON device = number WHERE stop >= ?"
    found: dict[str, list[tuple[float, float]]] = {}
    with suppress(StoreError), reading() as database:
        for name, start, stop in database.execute(query, (since,)):
            found.setdefault(name, []).append((start, stop))
    return found


class Keeper:
    """For this machine's samples. One that `leads` takes them all, and writes the first at once."""

    def __init__(self, *, leads: bool = False) -> None:
        self.fault: str | None = None  # why the history is not being kept, with the remedy
        self.error: Exception | None = None  # behind the fault
        self.has_written = False
        self.writer = Writer(gives_way=not leads)
        self._leads = leads
        self._samples: deque[Sample] = deque(maxlen=_MOST_SAMPLES)
        self._due = -math.inf
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, sample: Sample) -> None:
        now = sample["monotonic_s"] or 0.0
        if now < self._due:
            return
        if not self._leads:  # from when it was due, or the pace would lock on to the samples' own
            self._due = (self._due if now - self._due < INTERVAL_S else now) + INTERVAL_S
        self._samples.append(sample)
        if self._thread is None:
            thread = threading.Thread(target=self._work, name="history", daemon=True)
            try:
                thread.start()
                self._thread = thread
            except RuntimeError:
                self.fault = f"The history is not being kept. {NO_MORE_PROCESSES}"

    def close(self, patience_s: float = _CLOSING_S) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(patience_s)

    def _work(self) -> None:
        last = False
        while not last:
            hurry = self._leads and not (self.has_written or self.fault)
            last = self._closed.wait(INTERVAL_S if hurry else WRITE_EVERY_S)
            samples = [self._samples.popleft() for _ in range(len(self._samples))]
            try:
                _check_host(samples)
                self.has_written |= self.writer.write(samples, last)
                self.error = self.fault = None
            except Exception as error:
                self.error, self.fault = error, explain(error)
                if not isinstance(error, StoreError):  # it would only fail on the same readings again
                    self.writer = Writer(gives_way=not self._leads)


def _check_host(samples: list[Sample]) -> None:
    for host in {sample["host"] for sample in samples}:
        if not is_here(host):
            raise StoreError(
                f"The history is not being kept, as the readings are of {host}, which is not this machine's "
                "name. If it has been renamed, start accelmon again."
            )
