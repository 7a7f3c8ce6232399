"""The sampler process. Its one argument is an `Orders`, as JSON; it writes a line for each Sample.

After a crash it also writes `?THREAD KEY` before it calls each driver. With faulthandler's report of the
thread that crashed, the next crash then names its cause.
"""

import faulthandler
import gc
import json
import math
import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NoReturn

from accelmon.common.crashes import explain, report_strays
from accelmon.common.machine import host_name
from accelmon.telemetry.sample import SCHEMA, Problem, Sample, new_problem
from accelmon.telemetry.sampling.slots import Readers, Slot
from accelmon.telemetry.sampling.vendors import Vendor
from accelmon.telemetry.sampling.wire import Orders, Packer
from accelmon.telemetry.sources import SOURCES
from accelmon.telemetry.sources.base import STALE_AFTER_S
from accelmon.telemetry.sources.cpu import Cpu
from accelmon.telemetry.sources.diagnosis import without_a_gpu

_HEAD_START_S = 0.7  # time for the screen to show its first frame


def _forced_sources(settings: dict[str, str]) -> tuple[dict[str, str], list[Problem]]:
    forced, problems = {}, []
    for vendor, source in settings.items():
        if source in SOURCES.get(vendor, ()):
            forced[vendor] = source
            continue
        choices = ", ".join(SOURCES.get(vendor, SOURCES))
        what = f"{vendor} source {source!r}" if vendor in SOURCES else f"vendor {vendor!r}"
        message = f"The settings' [sources] name an unknown {what}, which is ignored. Choose from: {choices}."
        problems.append(new_problem("bad-setting", message))
    return forced, problems


class Hardware:
    """Every vendor's cards, and the CPU."""

    def __init__(self, orders: Orders, write: "Output") -> None:
        def announce(key: str) -> None:
            if orders["careful"]:
                write(f"?{threading.get_ident():x} {key}")

        now = time.monotonic()
        self._long_shots_at = now + (_HEAD_START_S if orders["hurry"] else 0)
        not_before = dict.fromkeys(orders["suspects"], now + orders["rest_s"])
        forced, self._problems = _forced_sources(orders["sources"])
        report_strays(self._note_fault)
        interval, thrifty = orders["interval"], orders["thrifty"]
        self._vendors = [
            Vendor(name, forced.get(name), interval, not_before, announce, thrifty, self._long_shots_at)
            for name in orders["vendors"] or SOURCES
        ]
        self._reads_every_vendor = not orders["vendors"]
        self._host = host_name()
        self._readers = Readers(announce)
        for vendor in self._vendors:
            vendor.tend(now)
        self._cpu = Slot(Cpu(thrifty), "cpu", interval)

    def _note_fault(self, message: str) -> None:
        """Of one thread. The other devices are still read, and nobody sees our stderr."""
        others = [problem for problem in self._problems if problem["code"] != "read-failed"]
        self._problems = [*others, new_problem("read-failed", message)]

    def settle(self, wait_s: float, hurry: bool) -> float:
        """Takes a first reading of each source as it opens, and returns when the last was taken."""
        deadline = time.monotonic() + wait_s
        while True:
            opening = [v for v in self._vendors if v.is_opening() and not (hurry and v.is_long_shot())]
            self._readers.lap([slot for slot in self._slots() if not slot.read_at], math.inf)
            if not opening or time.monotonic() > deadline:
                return max(slot.read_at for slot in self._slots())
            opening[0].wait(0.01)

    def _slots(self) -> list[Slot]:
        return [self._cpu, *(slot for vendor in self._vendors for slot in vendor.slots)]

    def read(self, wait_s: float) -> Sample:
        began = time.monotonic()
        for vendor in self._vendors:
            vendor.tend(began)
        self._readers.lap(self._slots(), wait_s)
        return self.sample(began)

    def sample(self, began: float) -> Sample:
        now, wall, shared = time.monotonic(), time.time(), time.perf_counter()
        fresh = sorted(slot.read_at for slot in self._slots() if slot.read_at >= began)
        (cpu,), problems = self._cpu.rows(began, now)
        devices = []
        for vendor in self._vendors:
            rows, faults = vendor.rows(began, now)
            devices += rows
            problems += faults
            overdue = now - self._long_shots_at > STALE_AFTER_S
            if (waiting := vendor.starting()) and (overdue or not vendor.is_long_shot()):
                problems.append(waiting)
        if not devices and self._reads_every_vendor:
            problems = without_a_gpu(problems)
        ago_s = now - fresh[len(fresh) // 2] if fresh else 0
        return {
            "schema": SCHEMA,
            "time": round(wall - ago_s, 4),
            "monotonic_s": round(shared - ago_s, 4),
            "host": self._host,
            "cpu": cpu,
            "devices": devices,
            "problems": problems + self._problems,
        }


class Output:
    """The pipe to the parent, kept from libraries that print."""

    def __init__(self) -> None:
        self._pipe = os.fdopen(os.dup(1), "wb")
        faulthandler.enable(self._pipe)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)

    def __call__(self, line: str) -> None:
        try:
            self._pipe.write(f"{line}\n".encode("utf-8", "replace"))
            self._pipe.flush()
        except OSError:
            _end()


def _end() -> NoReturn:
    """Takes our vendor tools along, and waits for no thread that is stuck in a driver."""
    if sys.platform == "win32":
        import psutil

        from accelmon.common.processes import process_tree

        for child in process_tree(os.getpid())[1:]:
            with suppress(psutil.Error):
                child.kill()
    elif os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _take_input() -> int:
    """On Windows, a thread that waits on the standard handle can hang the loading of a driver's DLL."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _listen(pipe: int, parent: int, requests: SimpleQueue[bytes]) -> None:
    """Input asks for a reading now. It closes when the parent dies, unless a fork holds it open."""
    while sys.platform == "win32" or os.getppid() == parent:
        if sys.platform == "win32" or select.select([pipe], [], [], 1)[0]:
            if not (request := os.read(pipe, 1024)):
                break
            requests.put(request)
    _end()


def _stream(orders: Orders, write: Output, requests: SimpleQueue[bytes]) -> NoReturn:
    encode = Packer().line
    interval = orders["interval"]
    gc.disable()  # the sources' imports make much that is kept, and next to no garbage
    hardware = Hardware(orders, write)
    # Load and power are rates, which take two readings.
    due = hardware.settle(orders["start_s"], orders["hurry"]) + min(interval, 0.1)
    if orders["hurry"]:
        write(encode(hardware.sample(time.monotonic())))
    gc.freeze()
    gc.enable()
    # Waking the parent costs more than a reading, and a screen draws less often than it is woken.
    together = int(orders["batch_s"] / interval + 0.01)
    waiting: list[Sample] = []
    while True:
        try:
            requests.get(timeout=max(0.0, due - time.monotonic()))
        except Empty:
            due = max(due + interval, time.monotonic() + interval / 2)
        waiting.append(hardware.read(interval / 2))
        if len(waiting) >= together:
            write("\n".join(map(encode, waiting)))
            waiting.clear()


def main() -> None:
    orders: Orders = json.loads(sys.argv[1])
    write = Output()
    requests: SimpleQueue[bytes] = SimpleQueue()
    try:
        threading.Thread(
            target=_listen, args=[_take_input(), orders["parent"], requests], daemon=True
        ).start()
        _stream(orders, write, requests)
    except Exception as error:
        write(explain(error))
        os._exit(1)
