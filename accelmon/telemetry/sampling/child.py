"""One sampler process, from its parent's side."""

import json
import os
import re
import selectors
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from accelmon.common.processes import LAUNCH_S, describe_exit, detached, kill_tree, module_command
from accelmon.telemetry.sample import Sample
from accelmon.telemetry.sampling.wire import Orders, Unpacker

_ANNOUNCED = re.compile(rb"\?([\da-f]+) ([\w:-]+)")
_CRASHED = re.compile(rb"Current thread 0x([\da-f]+)")  # from faulthandler
_SILENCE_S = 30.0
_SLICE_S = 0.25


class Child:
    """One that is stuck in the kernel outlives SIGKILL and keeps its pipe open, so nothing waits for it."""

    def __init__(self, orders: Orders) -> None:
        command = [*module_command("accelmon.telemetry.sampling.main"), json.dumps(orders)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, **detached()
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._selector = selectors.DefaultSelector()
        if sys.platform != "win32":
            self._selector.register(self._output, selectors.EVENT_READ)
        self._interval = orders["interval"]
        self._reading, self._stopping = threading.Lock(), threading.Lock()
        self._stopped = self._froze = False
        self._last_words = ""
        self.pid = self._process.pid
        self.suspect: str | None = None  # the card or vendor that it crashed on

    def _read(self) -> bytes:
        """Empty once it has ended or frozen. Silence is counted in slices, so Ctrl-Z does not add to it."""
        silent_s = 0.0
        with self._reading:
            while not (self._stopped or self._froze):
                if sys.platform == "win32" or self._selector.select(_SLICE_S):
                    return os.read(self._output.fileno(), 2**16)
                silent_s += _SLICE_S
                self._froze = silent_s > self._interval + _SILENCE_S
        return b""

    def _lines(self) -> Iterator[bytes]:
        rest = b""
        while data := self._read():
            *lines, rest = (rest + data).split(b"\n")
            yield from lines

    def samples(self) -> Iterator[Sample]:
        unpacker = Unpacker()
        being_read: dict[int, str] = {}  # by thread
        for line in self._lines():
            if line.startswith(b'{"schema"'):
                if sample := unpacker.sample(line):
                    yield sample
            elif announced := _ANNOUNCED.fullmatch(line):
                being_read[int(announced[1], 16)] = announced[2].decode()
            elif crashed := _CRASHED.match(line):
                self.suspect = being_read.get(int(crashed[1], 16))
            else:
                self._last_words = line.decode("utf-8", "replace").strip()

    def read_now(self) -> None:
        with self._stopping, suppress(OSError, ValueError):  # it has ended
            self._input.write(b"!")

    def stop(self) -> None:
        """Ends it and its vendor tools. Any thread may call this, at any time."""
        with self._stopping:
            if self._stopped:
                return
            self._stopped = True
            if sys.platform == "win32":
                self._input.close()
                try:
                    self._process.wait(LAUNCH_S)
                except subprocess.TimeoutExpired:
                    kill_tree(self.pid)
            else:
                with suppress(OSError):
                    os.killpg(
                        self.pid, signal.SIGKILL
                    )  # it has not been reaped, so the number is still its own
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.3)
            self._input.close()
            if self._reading.acquire(timeout=2 * _SLICE_S):
                self._selector.close()
                self._output.close()
                self._reading.release()

    def cause_of_death(self) -> str:
        status = self._process.returncode
        if self._froze or status is None:
            return "it froze"
        return self._last_words if status == 1 and self._last_words else f"it {describe_exit(status)}"
