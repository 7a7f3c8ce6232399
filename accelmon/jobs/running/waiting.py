"""A job's wait for its turn: what it says meanwhile, and how often it looks."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from accelmon.common.processes import Nap, is_stopped
from accelmon.common.text import counted
from accelmon.jobs.events import Waiting
from accelmon.jobs.running.queue import Kind, Standing, Ticket, sweep
from accelmon.jobs.running.recorder import Recorder

_REST_S = 0.5  # for each job ahead, as hardly any is briefer, so that a long queue costs little
_LONGEST_REST_S = 1.0 if sys.platform == "win32" else 5.0  # there no signal cuts it short
_STOPPED_CHECK_S = 10.0


@contextmanager
def queued(recorder: Recorder, kind: Kind, choices: Sequence[Sequence[str]]) -> Iterator[Ticket | None]:
    """None, with a note, if there is nowhere to keep a queue."""
    try:
        ticket = Ticket(kind, choices)
    except OSError as error:
        ticket = None
        if kind != "claim":
            recorder.note(
                f"This job cannot queue ({error}), so it may overlap another. "
                "Set ACCELMON_TURNS to a local folder that you can write to."
            )
    if ticket:
        with closing(ticket):
            yield ticket
    else:
        yield None


class Waiter:
    """Tells the job's viewers what it waits for, whenever that changes. Make it in the main thread."""

    def __init__(self, recorder: Recorder, say: Callable[[str], None] = lambda _: None) -> None:
        self._recorder, self._say = recorder, say
        self._note: str | None = None
        self._checked: tuple[Standing | None, float] = None, 0.0
        self.nap = Nap()
        if sys.platform != "win32":  # whoever cancels the job sends it
            signal.signal(signal.SIGCONT, lambda *_: self.nap.cut_short())

    def tell(self, note: str, rest_s: float = 0.0) -> None:
        if note != self._note:
            self._recorder.emit(Waiting(event="waiting", note=note, rest_s=rest_s))
            self._say(f"Waiting {note}.")
            if self._note is None:
                self._recorder.tell_launcher()
            self._note = note

    def rest_behind(self, standing: Standing) -> None:
        rest_s = min(standing.ahead * _REST_S, _LONGEST_REST_S)
        if standing is not self._checked[0] or time.monotonic() > self._checked[1]:
            self._checked = standing, time.monotonic() + _STOPPED_CHECK_S
            stopped = [place.pid for place in standing.next_ahead if is_stopped(place.pid, place.started)]
            if stopped:  # it no longer sees to those ahead of it
                sweep()
            why = f" (process {stopped[0]} is stopped: continue it, or cancel its job)" if stopped else ""
            self.tell(f"behind {counted(standing.ahead, 'job')}{why}", rest_s)
        self.nap.take(rest_s)
