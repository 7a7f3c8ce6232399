"""Who uses a card under Linux's DRM, from /proc/PID/fdinfo. Only root sees other users' processes."""

import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from accelmon.telemetry.sources.holders import drivers_share_our_pids
from accelmon.telemetry.sysfs import names, read_text, system_path

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_SEARCH_S = 2.0
_SEARCH_SHARE = 0.005  # of a core, at most, spent looking through every process's files


class Use(NamedTuple):
    """One process's use of one card."""

    memory_bytes: int | None
    engines: dict[str, float] | None  # how busy it kept each, in percent; None until read twice
    computes: bool  # it has used an engine that only computes

    @property
    def kind(self) -> Literal["compute", "graphics"]:
        return "compute" if self.computes else "graphics"

    @property
    def percent(self) -> float | None:
        return None if self.engines is None else busiest([self.engines])


def sees_every_process() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0 and drivers_share_our_pids()


def busiest(users: list[dict[str, float]]) -> float:
    engines = {engine for user in users for engine in user}
    return round(min(100.0, max((sum(user.get(e, 0) for user in users) for e in engines), default=0.0)), 1)


class _OpenFiles:
    """The descriptors that point at a DRM device. One search serves every card.

    It goes by the device node's name, as reading a descriptor's fdinfo can wake its card.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: list[tuple[int, str, str]] = []
        self._next_search = 0.0

    def on(self, nodes: set[str]) -> list[tuple[int, str]]:
        if time.monotonic() >= self._next_search and self._lock.acquire(blocking=False):
            try:
                began = time.thread_time()
                self._found = _search()
                cost_s = time.thread_time() - began
                self._next_search = time.monotonic() + max(_SEARCH_S, cost_s / _SEARCH_SHARE)
            finally:
                self._lock.release()
        elif not self._next_search:
            with self._lock:  # the first search is under way
                pass
        return [(pid, info) for pid, info, node in self._found if node in nodes]


def _search() -> list[tuple[int, str, str]]:
    found = []
    processes = str(system_path("proc"))
    for pid in filter(str.isdigit, names(processes)):
        for descriptor in names(f"{processes}/{pid}/fd"):
            with suppress(OSError):
                target = os.readlink(f"{processes}/{pid}/fd/{descriptor}")  # noqa: PTH115
                if target.startswith("/dev/dri/"):
                    found.append((int(pid), f"{processes}/{pid}/fdinfo/{descriptor}", target[9:]))
    return found


def _count(text: str | None) -> int | None:
    number, _, unit = (text or "").partition(" ")
    return int(number) * _UNITS.get(unit, 1) if number.isdecimal() else None


_open_files = _OpenFiles()


class _Client:
    def __init__(self) -> None:
        self._busy: dict[str, int] = {}
        self._cycles: dict[str, int] = {}

    def engines(self, fields: dict[str, str]) -> dict[str, float] | None:
        """Busy nanoseconds against the clock, or on xe busy cycles against all cycles."""
        now_ns = time.monotonic_ns()
        first = not self._cycles
        loads = {}
        for key, text in fields.items():
            kind, _, engine = key.partition("-")
            busy = _count(text)
            if kind not in ("engine", "cycles") or engine.startswith("capacity-") or busy is None:
                continue
            elapsed = now_ns if kind == "engine" else _count(fields.get(f"total-cycles-{engine}"))
            if elapsed is None:
                continue
            busy = max(busy, self._busy.get(key, 0))  # a counter may dip and then catch up
            span = elapsed - self._cycles.get(key, elapsed)
            if span > 0:
                capacity = _count(fields.get(f"engine-capacity-{engine}")) or 1
                loads[engine] = 100 * (busy - self._busy[key]) / span / capacity
            self._busy[key], self._cycles[key] = busy, elapsed
        return None if first or not loads else loads


class Clients:
    """The users of one card. `regions` names its memory, in order of preference."""

    def __init__(self, card: Path, regions: tuple[str, ...]) -> None:
        self._nodes = set(names(card / "drm"))
        self.is_complete = True  # False if the kernel is too old to say what a client uses
        self._memory_keys = [
            f"{kind}-{region}" for region in regions for kind in ("resident", "memory", "total")
        ]
        self._clients: dict[str, _Client] = {}

    def read(self) -> dict[int, Use]:
        uses: dict[int, Use] = {}
        clients: dict[str, _Client] = {}
        descriptors = [(pid, text) for pid, info in _open_files.on(self._nodes) if (text := read_text(info))]
        for pid, text in descriptors:
            fields = dict(re.findall(r"(?m)^drm-([\w-]+):\s*(.*)$", text))
            name = fields.get("client-id")
            if name is None or name in clients:  # a duplicated descriptor repeats its client
                continue
            clients[name] = self._clients.get(name) or _Client()
            memory = next((_count(fields[key]) for key in self._memory_keys if key in fields), None)
            computes = any(_count(fields.get(key)) for key in ("engine-compute", "cycles-ccs"))
            use = Use(memory, clients[name].engines(fields), computes)
            uses[pid] = _together(uses[pid], use) if pid in uses else use
        self._clients, self.is_complete = clients, bool(clients) or not descriptors
        return uses


def _together(one: Use, other: Use) -> Use:
    memory = [use.memory_bytes for use in (one, other) if use.memory_bytes is not None]
    loads = [use.engines for use in (one, other) if use.engines is not None]
    engines = {engine: sum(load.get(engine, 0) for load in loads) for load in loads for engine in load}
    return Use(sum(memory) if memory else None, engines if loads else None, one.computes or other.computes)
