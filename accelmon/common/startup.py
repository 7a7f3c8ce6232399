"""What each of our processes does first, however it was started. None of it reaches a user's command."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

# In the environment, so that it reaches the supervisor through a detached runner.
SIGCHLD_WAS_IGNORED = "_ACCELMON_SIGCHLD_WAS_IGNORED"


def prepare_process() -> None:
    _stand_in_for_closed_streams()
    if sys.platform != "win32":
        _undo_locale_coercion()
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # the kernel would discard exit statuses
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.environ[SIGCHLD_WAS_IGNORED] = "1"


def _stand_in_for_closed_streams() -> None:
    """Or our next file would take the stream's number. No child inherits these, and stdout still fails."""
    streams = (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w"))
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, encoding="utf-8"))


def _undo_locale_coercion() -> None:
    """In the C locale Python sets LC_CTYPE, for its children too, and turns on UTF-8 mode unless told."""
    if "LC_CTYPE" in os.environ and (sys.flags.utf8_mode or "PYTHONUTF8" in os.environ):
        with suppress(Exception):  # the system does not say
            if (given := _first_environment().get("LC_CTYPE")) is None:
                del os.environ["LC_CTYPE"]
            else:
                os.environ["LC_CTYPE"] = given


def _first_environment() -> Mapping[str, str]:
    if sys.platform == "linux":  # psutil is slow to import, and a worker may not have it
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            return dict(entry.partition("=")[::2] for entry in os.fsdecode(file.read()).split("\0"))
    import psutil

    return psutil.Process().environ()
