"""The user's command, running under a supervisor."""

import errno
import json
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

from accelmon.common.processes import module_command
from accelmon.jobs.observing.output import BoundedLog
from accelmon.jobs.observing.supervisor import LEAVE, START, share

GRACE_S = 5.0  # between asking a tree to end and killing it


class Command:
    """Starts in two steps, so that the supervisor's start-up is not counted as the command's."""

    def __init__(
        self, arguments: Sequence[str], variables: Mapping[str, str], log: BoundedLog | None
    ) -> None:
        """With no log, the command has our own streams."""
        orders, self._orders = os.pipe()
        reports, answers = os.pipe()
        streams: dict[str, Any] = {}
        if log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.supervisor = subprocess.Popen(
            [
                *module_command("accelmon.jobs.observing.supervisor"),
                share(orders),
                share(answers),
                *arguments,
            ],
            env={**os.environ, **variables},
            close_fds=False,  # the shell may have opened files for the command, as with <(...)
            **streams,
        )
        os.close(orders)
        os.close(answers)
        self._reports = os.fdopen(reports, "rb")
        self._draining = None
        if log:
            self._draining = threading.Thread(target=log.drain, args=[self.supervisor.stdout], daemon=True)
            self._draining.start()
        # On Windows a virtualenv's python.exe is a launcher, and the supervisor is its child.
        self.supervisor_pid: int = json.loads(self._reports.readline() or b"{}").get(
            "supervisor", self.supervisor.pid
        )
        self.report: dict[str, Any] = {}  # what the supervisor has said so far
        self.exited = threading.Event()
        self.emptied = threading.Event()  # its descendants have ended too

    def start(self) -> None:
        self.send(START)
        self.report.update(json.loads(self._reports.readline() or b"{}"))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with self._reports:
            for line in self._reports:
                self.report.update(json.loads(line))
                self.exited.set()
        self.exited.set()
        self.emptied.set()

    @property
    def status(self) -> int | None:
        """Negative for a signal, a shell's 127 or 126 if it did not start, None if the supervisor died."""
        if "errno" in self.report:
            return 127 if self.report["errno"] == errno.ENOENT else 126
        return self.report.get("status")

    def send(self, order: int) -> None:
        with suppress(OSError):
            os.write(self._orders, bytes([order]))

    def end_tree(self, processes: Sequence[psutil.Process]) -> None:
        """`processes` are those last seen, which the supervisor may have lost track of outside Linux."""
        for process in processes:
            with suppress(psutil.Error):
                process.terminate()
                process.resume()  # a stopped process would not act on it
        deadline = time.monotonic() + GRACE_S
        while any(map(_is_live, processes)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        orders, self._orders = self._orders, -1
        os.close(orders)  # the supervisor kills whatever is left
        self.emptied.wait(2)

    def close(self) -> None:
        """Leaves alone whatever the command left running."""
        self.send(LEAVE)
        with suppress(subprocess.TimeoutExpired):
            self.supervisor.wait(1)
        if self._draining:
            self._draining.join(1)


def _is_live(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
