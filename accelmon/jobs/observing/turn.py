"""A command's turn on a card."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from accelmon.common.folders import make_private, turns_folder
from accelmon.jobs.events import Waiting
from accelmon.jobs.observing.execute import POLL_S, execute
from accelmon.jobs.observing.observer import Observer
from accelmon.jobs.observing.output import BoundedLog
from accelmon.jobs.planning.pinning import Pin, is_free
from accelmon.metering.records import Result
from accelmon.telemetry.sample import Sample


class Claims(ExitStack):
    """Keeps two commands that start together from both taking the one free card, until it is closed.

    A program needs seconds to open its GPU, and the driver calls the card free until then.
    """

    def take(self, pins: Sequence[Pin], sample: Sample | None) -> Pin | None:
        """The first of `pins` whose cards are neither in use nor claimed."""
        for pin in pins:
            if (sample is None or is_free(pin, sample)) and self._claim(pin["monitored"]):
                return pin
        return None

    def _claim(self, devices: Sequence[str]) -> bool:
        from filelock import FileLock, Timeout  # slow to import, and most commands are not pinned

        with ExitStack() as attempt:
            try:
                for device in sorted(set(devices) - {"cpu"}):
                    path = make_private(turns_folder()) / f"exec-{device.replace(':', '-')}.lock"
                    attempt.enter_context(FileLock(path, timeout=0))
            except Timeout:
                return False
            except OSError:  # with nowhere to keep a claim, the driver's word has to do
                return True
            self.push(attempt.pop_all())
        return True


def _take_turn(
    observer: Observer, claims: Claims, pins: Sequence[Pin], wait: bool, say: Callable[[str], None]
) -> Pin | None:
    """None if the job was cancelled while it waited."""
    note = None
    observer.ready.wait(None if wait or len(pins) > 1 else 0)
    while not (pin := claims.take(pins, observer.latest)):
        if not wait:
            return pins[0]  # it was asked for by name, or was free a moment ago
        if not note:
            note = f"for {pins[0]['name']} to be free" if len(pins) == 1 else "for a free GPU"
            observer.recorder.emit(Waiting(event="waiting", note=note))
            say(f"Waiting {note}.")
        if observer.recorder.cancel_requested():
            return None
        time.sleep(POLL_S)
    return pin


def execute_in_turn(
    observer: Observer,
    arguments: Sequence[str],
    pins: Sequence[Pin],
    *,
    wait: bool = False,
    log: BoundedLog | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> tuple[Result | None, int]:
    """Runs on the first of `pins` that is free."""
    with ExitStack() as stack:
        pin = _take_turn(observer, stack.enter_context(Claims()), pins, wait, say) if pins else None
        if pins and not pin:
            observer.recorder.end("cancelled")
            return None, 1
        if pin and len(pins) > 1:
            say(f"Running on {pin['name']}.")
        if pin and pin["name"] == "cpu" and len(pins) > 1:
            observer.recorder.note("No GPU was free, so the command ran on the CPU.")
        return execute(observer, arguments, pin, log)
