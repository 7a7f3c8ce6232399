"""A job's wait for its turn: what it says meanwhile, and how often it looks."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from accelmon.common.processes import is_stopped
from accelmon.common.text import counted
from accelmon.jobs.events import Waiting
from accelmon.jobs.running.queue import Kind, Standing, Ticket, sweep
from accelmon.jobs.running.recorder import Recorder

_REST_S = 0.1  # for each job ahead, so that a long queue costs little
_LONGEST_REST_S = 1.5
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
    """Tells the job's viewers what it waits for, whenever that changes."""

    def __init__(self, recorder: Recorder, say: Callable[[str], None] = lambda _: None) -> None:
        self._recorder, self._say = recorder, say
        self._note: str | None = None
        self._checked: tuple[Standing | None, float] = None, 0.0

    def tell(self, note: str) -> None:
        if note != self._note:
            self._recorder.emit(Waiting(event="waiting", note=note))
            self._say(f"Waiting {note}.")
            if self._note is None:
                self._recorder.tell_launcher()
            self._note = note

    def rest_behind(self, standing: Standing) -> None:
        if standing is not self._checked[0] or time.monotonic() > self._checked[1]:
            self._checked = standing, time.monotonic() + _STOPPED_CHECK_S
            stopped = [place.pid for place in standing.next_ahead if is_stopped(place.pid, place.started)]
            if stopped:  # it no longer sees to those ahead of it
                sweep()
            why = f" (process {stopped[0]} is stopped: continue it, or cancel its job)" if stopped else ""
            self.tell(f"behind {counted(standing.ahead, 'job')}{why}")
        time.sleep(min(standing.ahead * _REST_S, _LONGEST_REST_S))
