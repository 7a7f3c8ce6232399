"""Readings of this machine. They are taken in a child process, as a driver can hang or crash its caller."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress

from accelmon.common.errors import AccelmonError
from accelmon.common.processes import describe_exit, detached, kill_tree, module_command
from accelmon.common.settings import load_settings
from accelmon.telemetry.sample import SCHEMA, Device, Sample, new_device, new_problem, without_readings
from accelmon.telemetry.sampling.orders import Orders

_BACKLOG_S = 2.0  # a reader that has fallen further behind than this skips to the present
_STREAM_START_S, _SNAPSHOT_START_S = 2.0, 25.0
_WATCH_S = 2.0
_SILENCE_S = 30.0
_FIRST_REST_S, _LONGEST_REST_S = 0.25, 30.0
_HEALTHY_S = 60.0
_CRASHING_S = 6.0  # how long one reading may be put off by crashes


class Sampler:
    """A SampleStream and a context manager. The child starts at once, and again whenever it crashes."""

    def __init__(
        self, interval: float, *, complete: bool = False, only: tuple[str, str] | None = None
    ) -> None:
        """`complete`: the first sample waits for every source and rate. `only`: one vendor and source."""
        self._interval = interval
        self._orders: Orders = {
            "parent": os.getpid(),
            "interval": interval,
            "start_s": _SNAPSHOT_START_S if complete else _STREAM_START_S,
            "hurry": not complete and interval <= 0.5,
            "sources": dict([only]) if only else load_settings().sources,
            "vendors": [only[0]] if only else [],
            "careful": False,
            "suspects": [],
            "rest_s": 0.0,
        }
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._waiting = False  # the reader is blocked on the child
        self._silent_s = 0.0
        self._last: Sample | None = None
        self._crash = ""
        self._before_crash: dict[str, Device] = {}
        self._crashed_at = 0.0
        self._start()
        self._samples = self._supervise()
        threading.Thread(target=self._watch, name="accelmon-sampler-watch", daemon=True).start()

    def __enter__(self) -> "Sampler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Sample]:
        return self._samples

    @property
    def pid(self) -> int:
        return self._child.pid

    def close(self) -> None:
        with self._lock:
            self._closed.set()
        self._stop()
        if not self._waiting and self._child.stdout:  # otherwise the reader closes it as it wakes
            self._child.stdout.close()

    def _start(self) -> None:
        command = [*module_command("accelmon.telemetry.sampling.main"), json.dumps(self._orders)]
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, **detached()
        )

    def _stop(self) -> None:
        """Ends the child and its vendor tools. One that is stuck in the kernel is not waited for."""
        with self._lock:
            child = self._child
            if child.returncode is None:  # not reaped, so the PID is still its own
                if sys.platform == "win32":
                    kill_tree(child.pid)
                else:
                    with suppress(OSError):
                        os.killpg(child.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
            if child.stdin:
                child.stdin.close()

    def _watch(self) -> None:
        """Ends a child that has frozen whole. It counts its own ticks, so Ctrl-Z does not mislead it."""
        while not self._closed.wait(_WATCH_S):
            self._silent_s += _WATCH_S
            if self._waiting and self._silent_s > self._interval + _SILENCE_S:
                self._stop()

    def _supervise(self) -> Iterator[Sample]:
        rest_s = 0.0
        while True:
            began = time.monotonic()
            suspect, last_words = yield from self._follow()
            self._stop()
            if self._closed.is_set():
                return
            if time.monotonic() - began > _HEALTHY_S + rest_s:
                rest_s, self._orders["suspects"] = 0.0, []
            rest_s = min(max(2 * rest_s, _FIRST_REST_S), _LONGEST_REST_S)
            self._note_crash(suspect, last_words, rest_s)
            # With the culprit known, only it waits, and the other devices are read again at once.
            resume_at = time.monotonic() + (0 if suspect else rest_s)
            yield self._gap()
            while (left_s := resume_at - time.monotonic()) > 0:
                if self._closed.wait(min(left_s, self._interval)):
                    return
                if left_s > self._interval:
                    yield self._gap()
            with self._lock:
                if self._closed.is_set():
                    return
                self._start()

    def _follow(self) -> Generator[Sample, None, tuple[str | None, str]]:
        """The child's samples; then what it was reading when it ended, if known, and its last words."""
        suspect, last_words = None, ""
        assert self._child.stdout
        if self._closed.is_set():
            return None, ""
        with self._child.stdout:
            while line := self._next_line():
                if line.startswith(b"?"):
                    suspect = line[1:].strip().decode()
                elif not line.startswith(b'{"schema"'):
                    last_words = line.decode("utf-8", "replace").strip()
                elif line.endswith(b"\n"):
                    suspect = None
                    sample: Sample = json.loads(line)
                    if time.time() - (sample["time"] or 0) < _BACKLOG_S + self._interval:
                        self._last = self._with_suspects(sample) if self._crash else sample
                        yield self._last
        return suspect, last_words

    def _next_line(self) -> bytes:
        assert self._child.stdout
        self._silent_s, self._waiting = 0.0, True
        try:
            return b"" if self._closed.is_set() else self._child.stdout.readline()
        finally:
            self._waiting = False

    def _note_crash(self, suspect: str | None, last_words: str, rest_s: float) -> None:
        status = self._child.returncode
        cause = last_words or ("it froze" if status is None else f"it {describe_exit(status)}")
        where = f" while reading {suspect}" if suspect else ""
        self._crash = f"The sampler crashed{where} ({cause}) and is being restarted. If this recurs, "
        self._crash += "run `accelmon doctor`, and force another source in the settings."
        self._crashed_at = time.monotonic()
        self._before_crash = {device["id"]: device for device in self._last["devices"]} if self._last else {}
        if suspect and suspect not in self._orders["suspects"]:
            self._orders["suspects"].append(suspect)
        self._orders["careful"], self._orders["rest_s"] = True, rest_s

    def _gap(self) -> Sample:
        """Stands in for a sample while there is no sampler, so that old figures do not look live."""
        last = self._last
        age_s = time.time() - (last["time"] or 0) if last else 0.0
        cpu = last["cpu"] if last and last["cpu"] else new_device("cpu", "psutil")
        return {
            "schema": SCHEMA,
            "time": time.time(),
            "host": socket.gethostname(),
            "cpu": without_readings(cpu, "stale", age_s),
            "devices": [without_readings(row, "stale", age_s) for row in self._before_crash.values()],
            "problems": [new_problem("sampler-crashed", self._crash)],
        }

    def _with_suspects(self, sample: Sample) -> Sample:
        """Keeps the rows of the cards that are being left alone, and says why."""
        age_s = time.monotonic() - self._crashed_at
        if age_s > self._orders["rest_s"] + _BACKLOG_S:
            self._crash = ""
            return sample
        rows = {key: without_readings(row, "stale", age_s) for key, row in self._before_crash.items()}
        rows |= {row["id"]: row for row in sample["devices"] if row["name"] or row["id"] not in rows}
        others = [problem for problem in sample["problems"] if problem["code"] != "no-gpu"]
        problems = [new_problem("sampler-crashed", self._crash), *others]
        return {**sample, "devices": list(rows.values()), "problems": problems}


def read_once(only: tuple[str, str] | None = None) -> Sample:
    """One sample. It comes even if a driver hangs or crashes, with the cause among its problems."""
    with Sampler(0.1, complete=True, only=only) as sampler:
        deadline = time.monotonic() + _CRASHING_S
        for sample in sampler:
            if (sample["cpu"] and sample["cpu"]["status"] == "ok") or time.monotonic() > deadline:
                return sample
    raise AccelmonError("The sampler ended before its first reading.")
