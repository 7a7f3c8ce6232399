"""Readings of this machine. They are taken in a child process, as a driver can hang or crash its caller."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from accelmon.common.crashes import NO_MORE_PROCESSES
from accelmon.common.errors import AccelmonError
from accelmon.common.machine import host_name
from accelmon.common.settings import load_settings
from accelmon.telemetry.sample import SCHEMA, Sample, new_device, new_problem, without_readings
from accelmon.telemetry.sampling.child import Child
from accelmon.telemetry.sampling.wire import Orders

DRIVER_PATIENCE_S = 120.0  # without persistence mode, NVML can take seconds for each card
SLOW_START_S = 5.0
_SLOW_START = "Waiting for the GPU's driver to start. On NVIDIA, `nvidia-smi -pm 1` as root keeps it ready."
_BACKLOG_S = 2.0  # a reader that has fallen further behind than this skips to the present
_STREAM_START_S, _COMPLETE_START_S = 2.0, 15.0
_FIRST_REST_S, _LONGEST_REST_S = 0.25, 30.0
_HEALTHY_S = 60.0  # a child that lasts this long wipes the slate
_RESTART_S = 2.0  # allowed for a new child to show its cards
_CRASHING_S = 6.0  # how long one reading may be put off by crashes


class _Crash:
    """Keeps the rows of the devices that a crash has taken away, and says why they have no readings."""

    def __init__(self, child: Child, last: Sample | None, rest_s: float) -> None:
        where = f" while reading {child.suspect}" if child.suspect else ""
        message = (
            f"The sampler crashed{where} ({child.cause_of_death()}) and is being restarted. "
            "If this recurs, run `accelmon doctor`, and force another source in the settings."
        )
        if NO_MORE_PROCESSES in message:
            message = f"The devices cannot be read. {NO_MORE_PROCESSES}"
        self._problem = new_problem("sampler-crashed", message)
        self._cpu = (last and last["cpu"]) or new_device("cpu", "psutil")
        self._devices = last["devices"] if last else []
        self._at, self._rest_s = time.monotonic(), rest_s

    def gap(self) -> Sample:
        """Stands in for a sample while there is no sampler, so that old figures do not look live."""
        age_s = time.monotonic() - self._at
        return {
            "schema": SCHEMA,
            "time": time.time(),
            "monotonic_s": time.perf_counter(),
            "host": host_name(),
            "cpu": without_readings(self._cpu, "stale", age_s),
            "devices": [without_readings(row, "stale", row["age_s"] + age_s) for row in self._devices],
            "problems": [self._problem],
        }

    def mend(self, sample: Sample) -> Sample:
        """Adds what the new child does not know: the cards that it has been told to leave alone."""
        if time.monotonic() - self._at > self._rest_s + _RESTART_S:
            return sample
        rows = {row["id"]: row for row in self.gap()["devices"]}
        rows |= {
            row["id"]: row for row in sample["devices"] if row["status"] != "stale" or row["id"] not in rows
        }
        others = [problem for problem in sample["problems"] if problem["code"] != "no-gpu"]
        return {**sample, "devices": list(rows.values()), "problems": [self._problem, *others]}


class Sampler:
    """A SampleStream and a context manager. The child starts at once, and again whenever it crashes."""

    def __init__(
        self,
        interval: float,
        *,
        complete: bool = False,
        only: tuple[str, str] | None = None,
        thrifty: bool = False,
        batch_s: float = 0.0,
    ) -> None:
        """`complete`: the first sample waits for every source and rate. `only`: one vendor and source."""
        self._interval = interval
        self._orders: Orders = {
            "parent": os.getpid(),
            "interval": interval,
            "start_s": _COMPLETE_START_S if complete else _STREAM_START_S,
            "hurry": not complete and interval <= 0.5,
            "thrifty": thrifty,
            "batch_s": batch_s,
            "sources": dict([only]) if only else load_settings().sources,
            "vendors": [only[0]] if only else [],
            "careful": False,
            "suspects": [],
            "rest_s": 0.0,
        }
        self._closed = threading.Event()
        self._restarting = threading.Lock()
        self._child = Child(self._orders)
        self._samples = self._supervise()

    def __enter__(self) -> "Sampler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Sample]:
        return self._samples

    @property
    def pid(self) -> int:
        return self._child.pid

    def read_now(self) -> None:
        """Adds a sample at once, without moving the regular ones."""
        self._child.read_now()

    def close(self) -> None:
        with self._restarting:
            self._closed.set()
        self._child.stop()

    def _supervise(self) -> Iterator[Sample]:
        last, crash = None, None
        while not self._closed.is_set():
            began = time.monotonic()
            for sample in self._child.samples():
                if time.perf_counter() - (sample["monotonic_s"] or 0) < _BACKLOG_S + self._interval:
                    last = crash.mend(sample) if crash else sample
                    yield last
            self._child.stop()
            rest_s = self._back_off(time.monotonic() - began)
            crash = _Crash(self._child, last, rest_s)
            # With the culprit known only it rests, and the other devices are read again at once.
            yield from self._gaps(crash, 0 if self._child.suspect else rest_s)
            # If no process can be started, the next round finds the old one ended, and rests longer.
            with self._restarting, suppress(BlockingIOError):
                if not self._closed.is_set():
                    self._child = Child(self._orders)

    def _back_off(self, lasted_s: float) -> float:
        orders = self._orders
        if lasted_s > _HEALTHY_S + orders["rest_s"]:
            orders["rest_s"], orders["suspects"] = 0.0, []
        if self._child.suspect:
            orders["suspects"] = sorted({*orders["suspects"], self._child.suspect})
        orders["careful"] = True
        orders["rest_s"] = min(max(2 * orders["rest_s"], _FIRST_REST_S), _LONGEST_REST_S)
        return orders["rest_s"]

    def _gaps(self, crash: _Crash, seconds: float) -> Iterator[Sample]:
        """One at once, and one an interval until the time is up."""
        end = time.monotonic() + seconds
        while not self._closed.is_set():
            yield crash.gap()
            left_s = end - time.monotonic()
            self._closed.wait(min(left_s, self._interval))
            if left_s <= self._interval:
                return


def is_starting(sample: Sample, cards: Collection[str] = ()) -> bool:
    """Is a driver yet to show its cards? With `cards`, only theirs matters."""
    shown = {card["id"] for card in sample["devices"] if card["status"] != "stale"}
    return any(p["code"] == "starting" for p in sample["problems"]) and not (cards and shown >= set(cards))


def _is_whole(sample: Sample) -> bool:
    return bool(sample["cpu"] and sample["cpu"]["status"] == "ok")


def read_once(only: tuple[str, str] | None = None) -> Sample:
    """One sample. It comes even if a driver hangs or crashes, with the cause among its problems."""
    with Sampler(0.1, complete=True, only=only) as sampler:
        return _first_whole(sampler)


def _first_whole(sampler: Sampler) -> Sample:
    deadline = time.monotonic() + _CRASHING_S
    for sample in sampler:
        if _is_whole(sample) or time.monotonic() > deadline:
            return sample
    raise AccelmonError("The sampler ended before its first reading.")


def read_patiently(say: Callable[[str], None], give_up: Callable[[], bool] = lambda: False) -> Sample:
    """One sample, to plan by. It waits for a driver that is slow to start, and says so."""
    deadline, remark = time.monotonic() + DRIVER_PATIENCE_S, threading.Timer(SLOW_START_S, say, [_SLOW_START])
    remark.start()
    try:
        with Sampler(0.1, complete=True) as sampler:
            sample = _first_whole(sampler)
            while is_starting(sample) and time.monotonic() < deadline and not give_up():
                sample = _first_whole(sampler)
            return sample
    finally:
        remark.cancel()
