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


class Ticket:
    def __init__(self, devices: Iterable[str]) -> None:
        self._devices = set(devices)
        self._folder = make_private(turns_folder())
        self._queue = FileLock(self._folder / "queue.lock")
        with self._queue:
            self._number = max(self._numbers(), default=0) + 1
            self._held = FileLock(self._path(self._number, "lock"))
            self._held.acquire()
            self._path(self._number, "ticket").write_text(json.dumps(list(self._devices)), encoding="utf-8")

    def _path(self, number: int, suffix: str) -> Path:
        return self._folder / f"{number}.{suffix}"

    def _numbers(self) -> list[int]:
        return [int(path.stem) for path in self._folder.glob("*.ticket") if path.stem.isdecimal()]

    def _remove(self, number: int) -> None:
        for suffix in ("ticket", "lock"):
            self._path(number, suffix).unlink(missing_ok=True)

    def _is_in_our_way(self, number: int) -> bool:
        try:
            with FileLock(self._path(number, "lock"), timeout=0):
                pass
        except Timeout:
            devices = json.loads(self._path(number, "ticket").read_text(encoding="utf-8"))
            return not self._devices.isdisjoint(devices)
        self._remove(number)
        return False

    def ahead(self) -> int:
        """How many earlier jobs want one of our devices."""
        with self._queue:
            return sum(self._is_in_our_way(number) for number in self._numbers() if number < self._number)

    def release(self) -> None:
        with suppress(OSError), self._queue:
            self._held.release()
            self._remove(self._number)
