"""Who uses a card under Linux's DRM, from /proc/PID/fdinfo. Only root sees other users' processes."""

import os
import re
import sys
import threading
import time
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from accelmon.telemetry.sources.base import NEWCOMER_S, next_turn
from accelmon.telemetry.sources.holders import drivers_share_our_pids
from accelmon.telemetry.sysfs import names, read_text, system_path

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_SEARCH_S = 2.0
_SEARCH_SHARE = 0.005  # of a core, at most, spent looking through every process's files
_HURRIED_SHARE = 0.02  # when a card is known to have been opened
_IN_OPEN = 0x20
_FIELD = re.compile(r"(?m)^drm-([\w-]+):\s*(.*)$")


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


def _watch_opening(folder: Path) -> int | None:
    """An inotify descriptor, with something to read whenever a file of the folder has been opened."""
    if sys.platform == "linux" and folder.is_dir():
        import ctypes

        libc = ctypes.CDLL(None)
        descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor >= 0:
            if libc.inotify_add_watch(descriptor, os.fsencode(folder), _IN_OPEN) >= 0:
                return descriptor
            os.close(descriptor)
    return None


class _OpenFiles:
    """The descriptors that point at a DRM device. One search serves every card.

    It goes by the device node's name, as reading a descriptor's fdinfo can wake its card.
    """

    def __init__(self) -> None:
        self.is_behind = False  # a card may have been opened since the last search
        self._lock = threading.Lock()
        self._found: list[tuple[int, str, str]] = []
        self._next_search = self._next_hurried_search = 0.0

    def __len__(self) -> int:
        return len(self._found)

    @cached_property
    def _watch(self) -> int | None:
        return _watch_opening(system_path("dev/dri"))

    def _was_opened(self) -> bool:
        if self._watch is None:  # then it may have been, which matters only where a sum is shown
            return bool(self._found) or sees_every_process()
        try:
            return bool(os.read(self._watch, 65536))
        except BlockingIOError:
            return False

    def _search_if_due(self) -> None:
        if self._was_opened():
            self.is_behind = True
        if time.monotonic() >= (self._next_hurried_search if self.is_behind else self._next_search):
            began = time.thread_time()
            self._found = _search()
            cost_s, now = time.thread_time() - began, time.monotonic()
            self._next_search = now + max(_SEARCH_S, cost_s / _SEARCH_SHARE)
            if self.is_behind:
                self.is_behind, self._next_hurried_search = False, now + cost_s / _HURRIED_SHARE

    def on(self, nodes: set[str]) -> list[tuple[int, str]]:
        if self._lock.acquire(blocking=False):
            try:
                self._search_if_due()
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


def _memory(fields: dict[str, str], regions: tuple[str, ...]) -> int | None:
    sizes = []
    for region in regions:
        keys = (f"{kind}-{region}" for kind in ("resident", "memory", "total"))  # a driver may give several
        sizes.append(next((_count(fields[key]) for key in keys if key in fields), None))
    return None if all(size is None for size in sizes) else sum(filter(None, sizes))


_open_files = _OpenFiles()


class _Client:
    def __init__(self) -> None:
        self._busy: dict[str, int] = {}
        self._cycles: dict[str, int] = {}
        self.use = Use(None, None, False)

    def take(self, fields: dict[str, str], regions: tuple[str, ...]) -> None:
        computes = any(_count(fields.get(key)) for key in ("engine-compute", "cycles-ccs"))
        self.use = Use(_memory(fields, regions), self._engines(fields), computes)

    def _engines(self, fields: dict[str, str]) -> dict[str, float] | None:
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


class _Descriptor:
    """An open file's latest fdinfo."""

    def __init__(self, new_until: float) -> None:
        self.new_until, self.due = new_until, 0.0
        self.text: str | None = None
        self.fields: dict[str, str] = {}
        self.is_used = False  # ROCm opens every card that it can see

    def read(self, info: str, regions: tuple[str, ...]) -> None:
        if (text := read_text(info)) != self.text:
            self.text, self.fields = text, dict(_FIELD.findall(text or ""))
            self.is_used = "drm-engine-" in (text or "") or bool(_memory(self.fields, regions))


class Clients:
    """The users of one card. `regions` names the kinds of memory that count.

    `by_turns` is for a card whose own figures are not summed from theirs, so that a crowd may take turns,
    and one that uses nothing be left out.
    """

    def __init__(self, card: Path, regions: tuple[str, ...], by_turns: bool = False) -> None:
        self._nodes = set(names(card / "drm"))
        self._regions, self._by_turns = regions, by_turns
        self.is_complete = True  # False if the kernel is too old to say what a client uses
        self.has_all = True  # False while a client may have come that has not been found
        self.has_newcomer = False  # one has been read only once, so its load is not known
        self._clients: dict[str, _Client] = {}
        self._descriptors: dict[str, _Descriptor] | None = None
        # A container has nodes of its own, which our watch misses. Root can read the kernel's list instead.
        lists = (
            system_path(f"sys/kernel/debug/dri/{node[4:]}/clients") for node in self._nodes if "card" in node
        )
        self._list = next((file for file in lists if os.access(file, os.R_OK)), None)
        self._listed = self._read_list()

    def _read_list(self) -> bytes | None:
        with suppress(OSError):
            return self._list.read_bytes() if self._list else None
        return None

    def _read_descriptors(self, skip: Container[int]) -> list[tuple[int, dict[str, str], bool]]:
        """Each one's PID and fields, and whether it has been read just now."""
        files, now = _open_files.on(self._nodes), time.monotonic()
        new_until = now if self._descriptors is None else now + NEWCOMER_S
        before, self._descriptors, found = self._descriptors or {}, {}, []
        for pid, info in files:
            if pid in skip:
                continue
            descriptor = self._descriptors[info] = before.get(info) or _Descriptor(new_until)
            if is_due := now >= descriptor.due:
                descriptor.read(info, self._regions)
                if self._by_turns and now > descriptor.new_until:
                    descriptor.due = next_turn(pid, len(_open_files), now)
            if descriptor.is_used if self._by_turns else descriptor.text:
                found.append((pid, descriptor.fields, is_due))
        return found

    def read(self, skip: Container[int] = ()) -> dict[int, Use]:
        if (listed := self._read_list()) != self._listed:
            self._listed, _open_files.is_behind = listed, True
        uses: dict[int, Use] = {}
        clients: dict[str, _Client] = {}
        newcomers = set()
        descriptors = self._read_descriptors(skip)
        for pid, fields, is_fresh in descriptors:
            name = fields.get("client-id")
            if name is None or name in clients:  # a duplicated descriptor repeats its client
                continue
            if is_new := name not in self._clients:
                newcomers.add(pid)
            client = clients[name] = self._clients.get(name) or _Client()
            if is_fresh or is_new:
                client.take(fields, self._regions)
            uses[pid] = _together(uses[pid], client.use) if pid in uses else client.use
        self._clients, self.is_complete = clients, bool(clients) or not descriptors
        self.has_all, self.has_newcomer = not _open_files.is_behind, bool(newcomers)
        return uses | {pid: uses[pid]._replace(engines=None) for pid in newcomers}


def _together(one: Use, other: Use) -> Use:
    memory = [use.memory_bytes for use in (one, other) if use.memory_bytes is not None]
    loads = [use.engines for use in (one, other) if use.engines is not None]
    engines = {engine: sum(load.get(engine, 0) for load in loads) for load in loads for engine in load}
    return Use(sum(memory) if memory else None, engines if loads else None, one.computes or other.computes)
