"""One recorder for each user and host. It holds a file locked, and the system lets go however it ends."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import IO, NamedTuple

from accelmon.common.folders import make_private
from accelmon.common.processes import is_alive, start_time
from accelmon.history.database import history_path, keep_private

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_TRIES, _PAUSE_S = 5, 0.02  # whoever only looks holds it for a moment
_PAST_THE_TEXT = 4096  # Windows lets nobody read a locked byte


class Owner(NamedTuple):
    pid: int | None  # None unless it is certainly that process here: it may be in another container

    def __str__(self) -> str:
        return f"PID {self.pid}" if self.pid else "in another container, or just starting"


def _lock(file: IO[bytes]) -> bool:
    for _ in range(_TRIES):
        with suppress(BlockingIOError, PermissionError):
            if sys.platform == "win32":
                file.seek(_PAST_THE_TEXT)
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(_PAUSE_S)
    return False


def running_recorder() -> Owner | None:
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        history_path(".lock").open("r+b", buffering=0) as file,
    ):
        text = file.read(_PAST_THE_TEXT // 2)
        if not _lock(file):
            with suppress(ValueError, TypeError):
                pid, started = json.loads(text)
                return Owner(pid if is_alive(pid, started) else None)
            return Owner(None)
    return None


class Lock:
    def __init__(self) -> None:
        self._path = history_path(".lock")
        self._file: IO[bytes] | None = None
        self._signed = False

    def hold(self) -> bool:
        """Takes it, and takes it again if its file has been deleted. False if another recorder has it."""
        if not self._is_ours():
            self.close()
            make_private(self._path.parent)
            keep_private(self._path)
            file = os.fdopen(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600), "r+b", buffering=0)
            if not _lock(file):
                file.close()
                return False
            self._file, self._signed = file, False
        if self._file and not self._signed:
            with suppress(OSError):  # on a full disk it is tried again
                self._file.seek(0)
                self._file.write(json.dumps([os.getpid(), start_time(os.getpid())]).encode().ljust(64))
                self._signed = True
        return True

    def _is_ours(self) -> bool:
        with suppress(OSError):
            return bool(self._file and os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()))
        return False

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
