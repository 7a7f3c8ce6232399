"""Who a driver's PID is, and what it uses of the host, where it is certainly a process that we can see."""

import sys
import time
from functools import cache
from typing import Any

from accelmon.common.mps import under_mps
from accelmon.common.text import printable
from accelmon.telemetry.sample import Process, new_process
from accelmon.telemetry.sources.base import Every, Rate, next_turn
from accelmon.telemetry.sources.particulars import identity, usage
from accelmon.telemetry.sysfs import link_target, names, read_text, system_path

_FIRST_NAMESPACE = "pid:[4026531836]"  # fixed in the kernel, as PROC_PID_INIT_INO
_MPS_SERVER_BYTES = 100 * 2**20
_FORGET_AFTER_S = 30.0
_CPU_WINDOW_S, _FIRST_CPU_WINDOW_S = 0.4, 0.05
_UNLISTED_S = 1.0  # a PID that comes back after longer than this may be another process
_IDENTITY_S = 30.0  # a process may retitle itself, or be moved to another cgroup
_ENDED = dict.fromkeys(["started", "age_s", "cpu_percent", "host_memory_bytes"])


@cache
def is_wsl() -> bool:
    return "microsoft" in (read_text(system_path("proc/sys/kernel/osrelease")) or "").lower()


@cache
def drivers_share_our_pids() -> bool:
    """False in a container and under WSL, where a driver's PIDs may be those of the machine outside."""
    if sys.platform != "linux":
        return True
    return not is_wsl() and link_target(system_path("proc/self/ns/pid")) == _FIRST_NAMESPACE


def _has_a_gpu_open(pid: int) -> bool:
    folder = system_path(f"proc/{pid}/fd")
    return any(link_target(folder / name) in ("nvidiactl", "kfd", "dxg") for name in names(folder))


class _Holder:
    """What is known of one PID. Once it has ended, it keeps only who it was."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.known: dict[str, Any] = {}
        self.listed_at = self._due = self._identity_due = 0.0
        self._name = ""
        self._cpu = Rate()

    def refresh(self, local: bool, now: float) -> None:
        was_away, self.listed_at = now - self.listed_at > _UNLISTED_S, now
        if now >= self._due or was_away:
            self._due = max(now + _CPU_WINDOW_S, next_turn(self.pid, len(_holders), now))
            self._read(local, now)

    def _read(self, local: bool, now: float) -> None:
        used = usage(self.pid) if self.pid > 0 else None
        if used is None:
            self.known = self.known | _ENDED
            return
        known = self.known.copy()  # another card's thread may be reading it
        if abs(used.started - (known.get("started") or -1)) > 0.005:
            if not (local or drivers_share_our_pids() or _has_a_gpu_open(self.pid)):
                self.known = {}
                return
            known = {"started": used.started, "command": printable(used.name) or None}
            self._cpu, self._identity_due, self._due = Rate(), now, now + _FIRST_CPU_WINDOW_S
        if now >= self._identity_due or used.name != self._name:
            known |= identity(self.pid)
            self._name, self._identity_due = used.name, now + _IDENTITY_S
        cores = self._cpu.update(used.cpu_s)
        known["cpu_percent"] = None if cores is None else round(100 * cores, 1)
        known["age_s"], known["host_memory_bytes"] = max(0, int(used.age_s)), used.memory_bytes
        self.known = known


_holders: dict[int, _Holder] = {}
_sweeps = Every(_FORGET_AFTER_S)


def _is_mps_server(process: Process) -> bool:
    """In a container it has no name, but it alone holds less than a context."""
    if process["command"]:
        return "nvidia-cuda-mps" in process["command"].partition(" ")[0]
    return (
        process["kind"] == "compute"
        and 0 < (process["memory_bytes"] or 0) < _MPS_SERVER_BYTES
        and under_mps()
    )


def describe(pid: int, local: bool = False, **from_driver: Any) -> Process:
    """`local` says that the PID came from our own /proc and not from a driver."""
    now = time.monotonic()
    holder = _holders.get(pid)
    if holder is None:
        holder = _holders[pid] = _Holder(pid)
        for old in list(_holders.values()) if _sweeps.due() else ():
            if old.listed_at and now - old.listed_at > _FORGET_AFTER_S:
                _holders.pop(old.pid, None)
    holder.refresh(local, now)
    process = new_process(pid, **from_driver)
    process.update(holder.known)  # type: ignore[typeddict-item]
    if _is_mps_server(process):
        process["kind"] = "mps-server"
    return process
