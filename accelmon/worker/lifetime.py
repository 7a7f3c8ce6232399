"""How a process of this package is tied to the one that started it."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TextIO

from accelmon.common.mps import under_mps

_PR_SET_PDEATHSIG = 1
DRAIN_S = 8.0  # how long a worker under MPS is given for the work that it has queued


def _on_parents_death(number: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def follow_parent() -> None:
    """Leaves Ctrl-C to the parent. On Linux, dies with it even while stuck in a call that holds the GIL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        _on_parents_death(signal.SIGKILL)


def hold_descendants() -> None:
    """On Windows, they end as we do. Elsewhere the runner's guard sees to that."""
    if sys.platform == "win32":
        from accelmon.common.job_objects import JobObject

        JobObject(os.getpid())


def drain_before_ending(wait: Callable[[], None]) -> None:
    """From now on SIGTERM, or the parent's death, stops the queueing and lets the device finish.

    Under MPS, a process that ends with work queued can leave the card's other clients hung or wrong.
    """

    def drain(*_: object) -> None:
        try:
            wait()
        finally:
            os._exit(0)

    signal.signal(signal.SIGTERM, drain)
    _on_parents_death(signal.SIGTERM)


def leave() -> NoReturn:
    """Ends this process, from any thread."""
    if sys.platform == "linux" and under_mps():
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(DRAIN_S)
    os._exit(0)


def take_stdout() -> TextIO:
    """The real stdout, for us alone: from now on what a library prints, even from C, goes to stderr."""
    pipe = os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipe


def take_stdin() -> TextIO:
    """The real stdin, for us alone. On Windows a thread waiting on the standard handle hangs DLL loading."""
    pipe = os.fdopen(os.dup(0), encoding="utf-8")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return pipe
