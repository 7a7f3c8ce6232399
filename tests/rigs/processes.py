"""Starting real processes in tests, and waiting on them without guessing how long they take."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from accelmon.common.crashes import UNFORESEEN
from accelmon.common.processes import kill_tree

ACCELMON = [sys.executable, "-m", "accelmon"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and a shell")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")


def eventually(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def shows_a_crash(text):
    """A traceback, or the line that stands for one."""
    return "Traceback" in text or UNFORESEEN in text


def living_under(home):
    """Every process that was started with this ACCELMON_HOME, however far it has detached."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("ACCELMON_HOME") == str(home):
                found.append(process)
    return found


@pytest.fixture
def spawn(home):
    """Popen with text pipes. Whatever the test leaves running is ended."""
    children = []

    def start(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen(list(map(str, command)), **pipes | options))
        return children[-1]

    yield start
    for process in living_under(home):
        kill_tree(process.pid)
    for child in children:
        with suppress(BrokenPipeError), child:
            child.kill()
