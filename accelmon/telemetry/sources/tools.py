"""Running vendors' tools, any of which may be missing, hang, or print nothing."""

import io
import os
import shutil
import subprocess
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from accelmon.common.processes import describe_exit, kill_tree
from accelmon.common.text import printable
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Device
from accelmon.telemetry.sources.base import ABSENT, Probe, SourceError
from accelmon.telemetry.sources.diagnosis import MISMATCH

TIMEOUT_S = 10.0
_LEAST_REST_S = 0.4
_LONGEST_OUTPUT = 2**23
_NOTHING_TO_READ = (
    "driver not initialized",
    "drivers not loaded",
    "couldn't communicate with the nvidia driver",
    "no devices were found",
    "no amd gpus",
    "password is required",
)
_unkillable: dict[str, subprocess.Popen[bytes]] = {}


def find_tool(name: str, *folders: str) -> str:
    """On PATH, else in the folders where its vendor puts it."""
    path = shutil.which(name) or shutil.which(name, path=os.pathsep.join(folders))
    if not path:
        raise SourceError(ABSENT, f"{name} is not installed, or not on PATH.")
    return path


def tool_error(name: str, fault: str, said: str = "") -> SourceError:
    """`said` is what the tool printed, which may give a better cause than `fault`."""
    if "version mismatch" in said.lower():
        return SourceError("driver-mismatch", MISMATCH)
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    for line in lines:
        if any(sign in line.lower() for sign in _NOTHING_TO_READ):
            return SourceError(ABSENT, f"{name} says: {printable(line[:200])}")
    quote = f" ({printable(lines[-1][:200])})" if lines else ""
    return SourceError("tool-failed", f"{name} {fault}{quote}. Run it yourself to see why.")


class Tool:
    """One run of a tool. Threads drain its output, so that it never blocks on us, nor we on it."""

    def __init__(self, name: str, command: Sequence[str], consume: Callable[[Iterator[str]], object]) -> None:
        if name in _unkillable and _unkillable[name].poll() is None:
            raise SourceError(
                "tool-failed", f"{name} is stuck in the driver; it is not run again until it ends."
            )
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise tool_error(name, f"cannot be started: {error.strerror}") from error
        self.name = name
        self._closed = False
        self._said = {"out": "", "err": ""}  # the end of each stream
        self._drains = [
            threading.Thread(target=self._drain, args=["out", consume], daemon=True),
            threading.Thread(target=self._drain, args=["err", lambda lines: None], daemon=True),
        ]
        for drain in self._drains:
            drain.start()

    def _drain(self, stream: str, consume: Callable[[Iterator[str]], object]) -> None:
        pipe = self._process.stdout if stream == "out" else self._process.stderr
        assert pipe

        def lines() -> Iterator[str]:
            while not self._closed and (line := text.readline(_LONGEST_OUTPUT)):
                self._said[stream] = (self._said[stream] + line)[-2000:]
                yield line

        with io.TextIOWrapper(pipe, "utf-8", "replace") as text:
            consume(lines())
            for _ in lines():
                pass

    def wait(self, seconds: float) -> int | None:
        """Its exit status once all its output is in; None if it still runs."""
        deadline = time.monotonic() + seconds
        for drain in self._drains:
            drain.join(max(0.0, deadline - time.monotonic()))
        if not any(drain.is_alive() for drain in self._drains):
            with suppress(subprocess.TimeoutExpired):
                return self._process.wait(1)
        return None

    def failure(self) -> SourceError:
        """Ends the tool, and says why it gave no reading."""
        status = self.wait(0)
        self.close()
        fault = "hangs" if status is None else describe_exit(status) if status else "printed no reading"
        return tool_error(self.name, fault, f"{self._said['out']}\n{self._said['err']}")

    def close(self) -> None:
        """One that runs as root cannot be killed by us: its next write, to the closed pipe, ends it."""
        self._closed = True
        if self._process.poll() is None:
            kill_tree(self._process.pid)
            try:
                self._process.wait(0.2)
            except subprocess.TimeoutExpired:
                _unkillable[self.name] = self._process


def run_tool(name: str, command: Sequence[str]) -> tuple[str, Tool]:
    """What the tool printed, whatever its exit status, as some fail over one reading out of many."""
    output = io.StringIO()

    def keep(lines: Iterator[str]) -> None:
        for line in lines:
            if output.tell() < _LONGEST_OUTPUT:
                output.write(line)

    tool = Tool(name, command, keep)
    if tool.wait(TIMEOUT_S) is None:
        raise tool.failure()
    return output.getvalue(), tool


def query_devices(name: str, command: Sequence[str]) -> list[Device]:
    output, tool = run_tool(name, command)
    if not output.strip():
        raise tool.failure()
    from accelmon.telemetry.formats.detect import read_devices  # slow to import, and seldom needed

    try:
        return read_devices(output)
    except FormatError as error:
        raise tool.failure() from error


class Polled(Probe):
    """A tool that is run for each reading. It rests as long as it ran, so it never takes a whole core."""

    def __init__(self) -> None:
        self._proof: list[Device] | None = self._timed_query()  # a source counts as open once it has answered

    @abstractmethod
    def query(self) -> list[Device]: ...

    def _timed_query(self) -> list[Device]:
        began = time.monotonic()
        devices = self.query()
        self.takes_s = time.monotonic() - began
        self.period_s = max(_LEAST_REST_S, self.takes_s)
        return devices

    def read(self) -> list[Device]:
        proof, self._proof = self._proof, None
        return proof or self._timed_query()
