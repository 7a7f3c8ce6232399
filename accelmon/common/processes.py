"""Starting, recognising and ending processes, on any operating system."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_BOOT = Path(__file__).parent.parent / "boot.py"


def module_command(module: str, python: str = sys.executable) -> list[str]:
    """The command that calls `main()` of one of our modules, in any interpreter."""
    return [python, str(_BOOT), module]


def shell_command(line: str) -> list[str]:
    """The command that runs a line as the user typed it."""
    if sys.platform == "win32":
        return [os.environ.get("COMSPEC", "cmd.exe"), "/c", line]
    return ["/bin/sh", "-c", line]


def shell_line(command: Sequence[str]) -> str:
    """The other way round: what to type to run a command."""
    return command[-1] if list(command) == shell_command(command[-1]) else shlex.join(command)


def detached() -> dict[str, Any]:
    """Popen options for a child that the terminal's Ctrl-C and hang-up do not reach."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def start_time(pid: int) -> float | None:
    """With the PID, this names one process for good. None if it has ended."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        # Linux counts from boot, whose date moves whenever the clock is set.
        return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)
    except psutil.Error:
        return None


def is_alive(pid: int, started: float) -> bool:
    now = start_time(pid)
    return now is not None and abs(now - started) < 0.005


def process_tree(pid: int) -> list[psutil.Process]:
    """The process and its descendants; empty if it has ended."""
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def descends_from(pid: int, ancestor: int) -> bool:
    try:
        return pid == ancestor or any(parent.pid == ancestor for parent in psutil.Process(pid).parents())
    except psutil.Error:
        return False


def kill_tree(pid: int) -> None:
    for process in process_tree(pid):
        with suppress(psutil.Error):
            process.kill()


def describe_exit(returncode: int) -> str:
    """`exited with status 3`, `was killed by SIGKILL`."""
    if returncode >= 0:
        return f"exited with status {returncode}"
    try:
        return f"was killed by {signal.Signals(-returncode).name}"
    except ValueError:
        return f"was killed by signal {-returncode}"
