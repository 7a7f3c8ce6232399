"""Who uses a card under Linux's DRM, from /proc/PID/fdinfo. Only root sees other users' processes."""

import os
import re
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from accelmon.telemetry.sources.sysfs import read_text, system_path

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_SEARCH_S = 2.0
_SEARCH_SHARE = 0.005  # of a core, at most, spent looking through every process's files


class Use(NamedTuple):
    """One process's use of one card."""

    memory_bytes: int | None
    engines: dict[str, float] | None  # how busy it kept each, in percent; None until read twice

    @property
    def percent(self) -> float | None:
        return None if self.engines is None else busiest([self.engines])


def busiest(users: list[dict[str, float]]) -> float:
    engines = {engine for user in users for engine in user}
    return round(min(100.0, max((sum(user.get(e, 0) for user in users) for e in engines), default=0.0)), 1)


class _OpenFiles:
    """The descriptors that point at a DRM device. One search serves every card."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._found: list[tuple[int, str, str]] = []
        self._next_search = 0.0

    def on(self, pci: str) -> list[tuple[int, str]]:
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
        return [(pid, info) for pid, info, card in self._found if card == pci]


def _search() -> list[tuple[int, str, str]]:
    found = []
    processes = str(system_path("proc"))
    for pid in filter(str.isdigit, _names(processes)):
        for descriptor in _names(f"{processes}/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"{processes}/{pid}/fd/{descriptor}").startswith("/dev/dri/"):  # noqa: PTH115
                    info = f"{processes}/{pid}/fdinfo/{descriptor}"
                    found.append((int(pid), info, _fields(info).get("pdev", "")))
    return found


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208  (pathlib triples the cost of the search)
    except OSError:
        return []


def _fields(info: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^drm-([\w-]+):\s*(.*)$", read_text(info) or ""))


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

    def __init__(self, pci: str, regions: tuple[str, ...]) -> None:
        self._pci = pci
        self._memory_keys = [
            f"{kind}-{region}" for region in regions for kind in ("resident", "memory", "total")
        ]
        self._clients: dict[str, _Client] = {}

    def read(self) -> dict[int, Use]:
        uses: dict[int, Use] = {}
        clients: dict[str, _Client] = {}
        for pid, info in _open_files.on(self._pci):
            fields = _fields(info)
            name = fields.get("client-id")
            if name is None or name in clients or fields.get("pdev") != self._pci:  # duplicated, or closed
                continue
            clients[name] = self._clients.get(name) or _Client()
            memory = next((_count(fields[key]) for key in self._memory_keys if key in fields), None)
            use = Use(memory, clients[name].engines(fields))
            uses[pid] = _together(uses[pid], use) if pid in uses else use
        self._clients = clients
        return uses


def _together(one: Use, other: Use) -> Use:
    memory = [use.memory_bytes for use in (one, other) if use.memory_bytes is not None]
    loads = [use.engines for use in (one, other) if use.engines is not None]
    engines = {engine: sum(load.get(engine, 0) for load in loads) for load in loads for engine in load}
    return Use(sum(memory) if memory else None, engines if loads else None)
