"""How a process of this package is tied to the one that started it."""

import ctypes
import os
import signal
import sys
from typing import TextIO

_PR_SET_PDEATHSIG = 1


def follow_parent() -> None:
    """Leaves Ctrl-C to the parent. On Linux, dies with it even while stuck in a call that holds the GIL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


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
