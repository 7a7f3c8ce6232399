"""A program in a pseudo-terminal, with pyte as the terminal that draws it."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte

from tests.rigs.keys import KEYS, click

ACCELMON = [sys.executable, "-m", "accelmon"]
_UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[(?:[<>]\d*u|\?\d+\$p)|\x1b\(.")
_NOT_INHERITED = ("COLUMNS", "LINES", "NO_COLOR", "COLORTERM", "LC_ALL", "LC_CTYPE")


class Terminal:
    """Nothing is read except inside `read` and the waits, so that not calling them stalls the link."""

    def __init__(self, command, columns=120, rows=35, env=None, draws=True, controlling=True):
        self.screen = pyte.Screen(columns, rows)
        self.received = bytearray()
        self._stream = pyte.ByteStream(self.screen) if draws else None
        self.master, slave = os.openpty()
        self.modes_at_start = termios.tcgetattr(slave)
        self.resize(columns, rows)
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=inherited | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if controlling else None,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, *keys):
        """Names from KEYS, or text to type."""
        for key in keys:
            os.write(self.master, KEYS.get(key, key).encode())
            if key == "escape":  # or `[` would be read as part of a sequence
                self.read_for(0.3)

    def click(self, column, row):
        self.press(click(column, row))

    def read(self, timeout=0.05):
        """One burst of output."""
        data = b""
        with suppress(OSError):  # the program has ended
            while select.select([self.master], [], [], 0 if data else timeout)[0]:
                data += (chunk := os.read(self.master, 65536))
                if not chunk:
                    break
        self.received += data
        if self._stream:
            self._stream.feed(_UNKNOWN_TO_PYTE.sub(b"", data))
        return data

    def read_for(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.read(left)

    @property
    def text(self):
        lines = (self.screen.buffer[row] for row in range(self.screen.lines))
        return "\n".join("".join(line[x].data for x in range(self.screen.columns)) for line in lines)

    def wait_until(self, condition, timeout=60):
        end = time.monotonic() + timeout
        while not (outcome := condition()):
            assert time.monotonic() < end, f"Timed out, with this on the screen:\n{self.text}"
            self.read()
        return outcome

    def wait_for(self, pattern, timeout=60):
        return self.wait_until(lambda: re.search(pattern, self.text), timeout)

    def wait_for_exit(self, timeout=20):
        self.wait_until(lambda: self.process.poll() is not None, timeout)
        self.read_for(0.2)  # its last output may still be on the way through the terminal
        return self.process.returncode
