"""An exception that nothing caught becomes one line. If it was not foreseen, a log keeps its traceback.

Every process loads this first, so what only a crash needs is imported then.
"""

import errno
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from accelmon.common.errors import AccelmonError

INTERRUPTED = 130
UNFORESEEN = "Unexpected error"
NO_MORE_PROCESSES = (
    "The system would not start another process or thread. "
    "End some of yours, or raise `ulimit -u` or the container's limit on PIDs."
)


def _say(line: str) -> None:
    from accelmon.common.text import printable_lines

    with suppress(OSError, ValueError):
        print(printable_lines(f"accelmon: {line}"), file=sys.stderr, flush=True)


def report(error: BaseException) -> int:
    """Says what went wrong, and returns the status to exit with."""
    if _is_ctrl_c(error):
        return INTERRUPTED
    _say(explain(error))
    return error.exit_status if isinstance(error, AccelmonError) else 1


def report_strays(say: Callable[[str], object] = _say) -> None:
    """From now on, for what is raised in another thread or in a finalizer."""

    def hook(stray: "threading.ExceptHookArgs | sys.UnraisableHookArgs") -> None:
        if isinstance(stray.exc_value, KeyboardInterrupt):  # Python would drop it, and go on
            os._exit(INTERRUPTED)
        if stray.exc_value and not isinstance(stray.exc_value, SystemExit):
            say(explain(stray.exc_value))

    threading.excepthook = sys.unraisablehook = hook


def _is_ctrl_c(error: BaseException | None) -> bool:
    """It may come wrapped, as when it lands while a class is being made."""
    while error and not isinstance(error, KeyboardInterrupt | AccelmonError):
        error = error.__context__ or error.__cause__
    return isinstance(error, KeyboardInterrupt)


def explain(error: BaseException) -> str:
    import traceback

    if isinstance(error, AccelmonError):
        return str(error)
    if _is_process_limit(error):
        return NO_MORE_PROCESSES
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return "The system would not open another file. Raise `ulimit -n`."
    from accelmon.common.crash_log import keep

    what = " ".join("".join(traceback.format_exception_only(error)).split())[:200].rstrip(".")
    path = keep("".join(traceback.format_exception(error)))
    where = f"Please report it, with the traceback in {path}" if path else "No log of it could be written."
    return f"{UNFORESEEN}: {what}. {where}"


def _is_process_limit(error: BaseException) -> bool:
    import traceback

    if isinstance(error, BlockingIOError):  # from a fork, and not from a stream that may not block
        return traceback.extract_tb(error.__traceback__)[-1].name == "_execute_child"
    return isinstance(error, RuntimeError) and str(error) == "can't start new thread"
