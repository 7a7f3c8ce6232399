"""Benchmarks on one physical device take turns, first come first served.

A ticket is a numbered file that names devices, beside a lock that its runner holds. The system frees the
lock however the runner ends, so a dead job holds up no one.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from accelmon.common.folders import make_private, turns_folder


class _Queue:
    """Hold `lock` while using it."""

    def __init__(self) -> None:
        self._folder = make_private(turns_folder())
        self.lock = FileLock(self._folder / "queue.lock")

    def path(self, number: int, suffix: str) -> Path:
        return self._folder / f"{number}.{suffix}"

    def numbers(self) -> list[int]:
        return [int(path.stem) for path in self._folder.glob("*.ticket") if path.stem.isdecimal()]

    def remove(self, number: int) -> None:
        for suffix in ("ticket", "lock"):
            self.path(number, suffix).unlink(missing_ok=True)

    def devices(self, number: int) -> set[str]:
        """Empty if its runner has ended."""
        try:
            with FileLock(self.path(number, "lock"), timeout=0):
                pass
        except Timeout:
            return set(json.loads(self.path(number, "ticket").read_text(encoding="utf-8")))
        self.remove(number)
        return set()


def queued_devices() -> set[str]:
    """Those that a job of ours is running on or waiting for."""
    with suppress(OSError):
        if turns_folder().exists():
            queue = _Queue()
            with queue.lock.acquire(timeout=1):
                return {device for number in queue.numbers() for device in queue.devices(number)}
    return set()


class Ticket:
    def __init__(self, devices: Iterable[str]) -> None:
        self._devices = set(devices)
        self._queue = queue = _Queue()
        with queue.lock:
            self._number = max(queue.numbers(), default=0) + 1
            self._held = FileLock(queue.path(self._number, "lock"))
            self._held.acquire()
            queue.path(self._number, "ticket").write_text(json.dumps(list(self._devices)), encoding="utf-8")

    def ahead(self) -> int:
        """How many earlier jobs want one of our devices."""
        queue = self._queue
        with queue.lock:
            earlier = [number for number in queue.numbers() if number < self._number]
            return sum(bool(self._devices & queue.devices(number)) for number in earlier)

    def release(self) -> None:
        with suppress(OSError), self._queue.lock:
            self._held.release()
            self._queue.remove(self._number)
