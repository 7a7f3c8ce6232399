"""Keeps two commands that start together from both taking the one free card.

A program needs seconds to open its GPU, and the driver calls the card free until then.
"""

from collections.abc import Sequence
from contextlib import ExitStack

from accelmon.common.folders import make_private, turns_folder
from accelmon.jobs.planning.pinning import Pin, is_free
from accelmon.telemetry.sample import Sample


class Claims(ExitStack):
    """What is taken stays so until this is closed, or the process ends."""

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
