"""Ends whatever a worker started, however the worker or its runner ends.

A worker has a session of its own and a mark in its environment, and its descendants keep at least one of the
two. On Windows it holds them in a job object instead.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from accelmon.common.mps import under_mps
from accelmon.common.processes import detached, module_command, start_time
from accelmon.worker.lifetime import DRAIN_S

MARK = "ACCELMON_WORKER"
# A shell does the waiting, as it costs next to nothing. Its input ends when the runner dies.
_AT_END_OF_INPUT = ["/bin/sh", "-c", 'read _; exec "$@"', "accelmon-guard"]


def guard(worker: subprocess.Popen[bytes], mark: str) -> None:
    """Returns once the worker has ended, and its descendants with it."""
    if sys.platform != "win32":
        command = [*_AT_END_OF_INPUT, *module_command(__name__), str(worker.pid), mark]
        stand_in = None
        with suppress(OSError):  # with no process to spare, the case can still run
            stand_in = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **detached()
            )
        worker.wait()
        _end_family(worker.pid, mark)
        if stand_in:
            stand_in.kill()
            stand_in.communicate()


def _end_family(session: int, mark: str) -> None:
    if sys.platform != "win32":
        ended: set[int] = set()
        while True:  # one may start another meanwhile
            before = len(ended)
            for pid in set(psutil.pids()) - ended:
                with suppress(OSError, psutil.Error):
                    if os.getsid(pid) == session or psutil.Process(pid).environ().get(MARK) == mark:
                        psutil.Process(pid).kill()
                        ended.add(pid)
            if len(ended) == before:
                return


def main() -> None:
    """In place of a runner that was killed."""
    worker, deadline = int(sys.argv[1]), time.monotonic() + DRAIN_S
    while under_mps() and start_time(worker) is not None and time.monotonic() < deadline:
        time.sleep(0.05)
    _end_family(worker, sys.argv[2])
