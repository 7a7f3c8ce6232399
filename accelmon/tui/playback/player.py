"""Plays a log at the pace at which it was written, or any other."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from accelmon.common.errors import AccelmonError
from accelmon.metering.log_summary import Summary
from accelmon.telemetry.logs import read_log
from accelmon.telemetry.sample import Sample
from accelmon.tui.playback.spool import Spool

_MOST_LEAD_IN = 3000
_LONGEST_WAIT_S = 5.0  # so that a night's break in a log takes no night


class Replay:
    """A SampleStream and a context manager, to be steered from any thread. The log loads as it plays.

    A sample's time is `start_time` plus its position, so it is never None and never goes back.
    """

    def __init__(self, path: str | Path, columns: str | None = None) -> None:
        self.name = Path(path).name
        self.lead_in_s = 300.0  # how much of what came before is given at once after a seek
        self.seeks = 0  # goes up just before the first sample of a lead-in
        self.speed = 1.0
        self.paused = self.ended = self.loaded = False
        self.fault: str | None = None  # why loading stopped early
        self.summary = Summary()
        self._changed = threading.Condition()
        self._closed = False
        self._next = 0  # the number of the sample that is due next
        self._lead_in_end = 0
        self._sought = False
        self._anchor = 0.0, time.monotonic()  # a position, and when play was there
        samples = read_log(path, columns)
        first = next(samples)
        self._spool = Spool()
        self._keep(first)
        self.start_time = self.summary.start_time or 0.0
        threading.Thread(target=self._load, args=[samples], name="accelmon-replay", daemon=True).start()

    def __enter__(self) -> "Replay":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def duration_s(self) -> float:
        return self.summary.duration_s

    @property
    def position_s(self) -> float:
        position_s, since = self._anchor
        played_s = 0 if self.paused else (time.monotonic() - since) * self.speed
        return min(position_s + played_s, self.duration_s)

    def toggle_pause(self) -> None:
        """At the end, plays again from the start."""
        with self._changed:
            if self.ended:
                self.seek(0)
            self._move_to(self.position_s)
            self.paused = not self.paused

    def set_speed(self, speed: float) -> None:
        with self._changed:
            self._move_to(self.position_s)
            self.speed = speed

    def seek(self, position_s: float) -> None:
        with self._changed:
            self._move_to(min(max(0, position_s), self.duration_s))
            self._sought, self.ended = True, False

    def close(self) -> None:
        with self._changed, suppress(OSError):  # a full disk refuses the last of the spool again
            self._closed = True
            self._changed.notify_all()
            self._spool.close()

    def __iter__(self) -> Iterator[Sample]:
        while sample := self._wait_for_next():
            yield sample

    def _move_to(self, position_s: float) -> None:
        self._anchor = position_s, time.monotonic()
        self._changed.notify_all()

    def _keep(self, sample: Sample) -> None:
        with self._changed:
            if not self._closed:
                self.summary.add(sample)
                self._spool.append(self.duration_s, sample)
                if self._next == self._spool.count - 1:
                    self._changed.notify_all()

    def _load(self, samples: Iterator[Sample]) -> None:
        try:
            for sample in samples:
                if self._closed:
                    return
                self._keep(sample)
                if self.summary.count % 10 == 0:
                    time.sleep(0)  # lets the screen's thread in
        except AccelmonError as error:
            self.fault = str(error)
        except OSError as error:
            self.fault = f"The rest of the log cannot be kept for seeking: {error.strerror}. Set TMPDIR."
        with self._changed:
            self.loaded = True
            self._changed.notify_all()

    def _start_lead_in(self) -> None:
        position_s = self._anchor[0]
        end = self._lead_in_end = self._spool.count_until(position_s)
        start = self._spool.count_until(position_s - self.lead_in_s)
        self._next = max(0, min(start, end - 1), end - _MOST_LEAD_IN)
        self._sought = False
        self.seeks += 1

    def _wait_for_next(self) -> Sample | None:
        with self._changed:
            while not self._closed:
                if self._sought:
                    self._start_lead_in()
                if self._next < self._spool.count:
                    due_s, sample = self._spool.get(self._next)
                    wait_s = (due_s - self.position_s) / self.speed
                    if self._next < self._lead_in_end or (wait_s <= 0 and not self.paused):
                        self._next += 1
                        if wait_s < -1 and self._next > self._lead_in_end:  # the reader cannot keep up
                            self._move_to(due_s)
                        sample["time"] = self.start_time + due_s
                        return sample
                    if not self.paused:
                        if wait_s > _LONGEST_WAIT_S:
                            self._move_to(due_s - _LONGEST_WAIT_S * self.speed)
                        self._changed.wait(min(wait_s, _LONGEST_WAIT_S))
                        continue
                elif self.loaded and not self.ended:
                    self._move_to(self.duration_s)
                    self.paused = self.ended = True
                self._changed.wait()
        return None
