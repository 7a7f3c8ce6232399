"""Signalling a process that a sample lists."""

import signal
import sys

from accelmon.common.errors import AccelmonError, unknown
from accelmon.common.machine import is_here
from accelmon.common.processes import is_alive
from accelmon.telemetry.sample import Process

# Windows can only end a process outright.
SIGNALS = ("TERM",) if sys.platform == "win32" else ("TERM", "INT", "KILL")


def why_no_signal(process: Process, host: str | None) -> str | None:
    """Why this row, from a sample of that host, cannot be signalled; None if it can."""
    pid, started = process["pid"], process["started"]
    if not is_here(host):
        return f"Process {pid} is on {host or 'another machine'}: signal it there."
    if started is None:
        return (
            f"PID {pid} has ended, or is the driver's number for a process outside this container, "
            "so a signal could reach the wrong one."
        )
    if not is_alive(pid, started):
        return f"Process {pid} has ended."
    return None


def send_signal(process: Process, host: str | None, name: str = "TERM") -> None:
    """Sends one of SIGNALS only if the PID is still certainly that process. Raises AccelmonError."""
    import psutil  # slow to import

    if name not in SIGNALS:
        raise unknown("signal", name, SIGNALS)
    pid = process["pid"]
    try:
        # Made before the check, so that psutil refuses if the PID changes hands after it.
        target = psutil.Process(pid) if process["started"] is not None and pid > 0 else None
    except psutil.Error:
        target = None
    refusal = why_no_signal(process, host)
    if refusal or target is None:
        raise AccelmonError(refusal or f"Process {pid} has ended.")
    try:
        target.send_signal(signal.Signals[f"SIG{name}"])
    except psutil.NoSuchProcess as error:
        raise AccelmonError(f"Process {pid} has ended.") from error
    except psutil.AccessDenied as error:
        owner = process["user"] or "another user"
        raise AccelmonError(f"Process {pid} belongs to {owner}: only they or root can signal it.") from error
