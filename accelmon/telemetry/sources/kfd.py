"""ROCm's processes, from the folder that KFD keeps for each. Anyone may read them, and none wakes a card."""

import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from accelmon.telemetry.sources.base import NEWCOMER_S, next_turn
from accelmon.telemetry.sysfs import KFD, names, read_int, system_path

_SHARED_S = 0.25  # cards that ask within this time get the same listing


class _Known(NamedTuple):
    memory: dict[int, int]  # by the id of each GPU that it uses
    new_until: float
    due: float


class Kfd:
    """One listing serves every card."""

    def __init__(self) -> None:
        self._folder = str(system_path(f"{KFD}/proc"))
        self._lock = threading.Lock()
        self._known = dict.fromkeys(self._pids(), _Known({}, 0.0, 0.0))
        self._by_gpu: dict[int, dict[int, int]] = {}
        self._listed_at = 0.0
        self._served: set[int] = set()

    def __len__(self) -> int:
        return len(self._known)

    def on(self, gpu_ids: Collection[int]) -> dict[int, int]:
        """PID -> memory, on the partitions of one card."""
        if not gpu_ids:
            return {}
        with self._lock:
            if not self._served.isdisjoint(gpu_ids) or time.monotonic() - self._listed_at > _SHARED_S:
                self._list()
            self._served.update(gpu_ids)
            found: dict[int, int] = {}
            for gpu_id in gpu_ids:
                for pid, memory in self._by_gpu.get(gpu_id, {}).items():
                    found[pid] = found.get(pid, 0) + memory
            return found

    def _pids(self) -> list[int]:
        return [int(name) for name in names(self._folder) if name.isdecimal()]

    def _list(self) -> None:
        now, pids = time.monotonic(), self._pids()
        newcomer = _Known({}, now + NEWCOMER_S, 0.0)
        everyone, self._by_gpu = {}, {}
        for pid in pids:
            known = self._known.get(pid, newcomer)
            if now >= known.due:
                memory = self._read(pid)
                settled = memory and now > known.new_until
                known = _Known(memory, known.new_until, next_turn(pid, len(pids), now) if settled else now)
            everyone[pid] = known
            for gpu_id, used in known.memory.items():
                self._by_gpu.setdefault(gpu_id, {})[pid] = used
        self._known, self._served, self._listed_at = everyone, set(), time.monotonic()

    def _read(self, pid: int) -> dict[int, int]:
        """It has files for every GPU that it can see, and uses those where it has memory or a queue."""
        folder = f"{self._folder}/{pid}"
        files = names(folder)
        memory = {
            int(name[5:]): read_int(f"{folder}/{name}") or 0
            for name in files
            if name.startswith("vram_") and name[5:].isdecimal()
        }
        used = {gpu_id: size for gpu_id, size in memory.items() if size}
        if "queues" in files and (len(used) < len(memory) or not memory):
            for queue in names(f"{folder}/queues"):
                if gpu_id := read_int(f"{folder}/queues/{queue}/gpuid"):
                    used.setdefault(gpu_id, 0)
        return used
