"""Who a driver's PID is: its user, command and CPU use, where it is certainly a process that we can see."""

import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any

import psutil

from accelmon.common.mps import under_mps
from accelmon.common.processes import start_time
from accelmon.common.text import printable
from accelmon.telemetry.sample import Process, new_process
from accelmon.telemetry.sources.base import Rate
from accelmon.telemetry.sysfs import entries, link_target, read_text, system_path

_FIRST_NAMESPACE = "pid:[4026531836]"  # fixed in the kernel, as PROC_PID_INIT_INO
_LONGEST_COMMAND = 1000
_MPS_SERVER_BYTES = 100 * 2**20
_FORGET_AFTER_S = 30.0
_CPU_WINDOW_S = 0.4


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
    files = (link_target(link) or "" for link in entries(system_path(f"proc/{pid}/fd"), "*"))
    return any(name in ("nvidiactl", "kfd", "dxg") for name in files)


class _Holder:
    """What is known of one PID. Whatever can no longer be read keeps its last value."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.known: dict[str, Any] = {}
        self.read_at = 0.0
        self._process: psutil.Process | None = None
        self._cpu = Rate()

    def refresh(self, local: bool) -> None:
        now = time.monotonic()
        if now - self.read_at < (0.05 if self.known.get("cpu_percent") is None else _CPU_WINDOW_S):
            return
        self.read_at = now
        started = start_time(self.pid) if self.pid > 0 else None
        if started is None:
            self.known |= {"started": None, "cpu_percent": None}
            return
        if abs(started - (self.known.get("started") or -1)) > 0.005:
            self.known, self._process, self._cpu = {}, None, Rate()
            if local or drivers_share_our_pids() or _has_a_gpu_open(self.pid):
                self._meet(started)
        if process := self._process:
            with suppress(psutil.Error, OSError):
                times = process.cpu_times()
                cores = self._cpu.update(times.user + times.system)
                self.known["cpu_percent"] = None if cores is None else round(100 * cores, 1)

    def _meet(self, started: float) -> None:
        with suppress(psutil.Error, OSError):
            self._process = process = psutil.Process(self.pid)
            self.known = {"started": started, "command": printable(process.name())}
            with suppress(psutil.AccessDenied):
                self.known["user"] = printable(process.username())  # the number, if it has no name
            command = " ".join(process.cmdline()).strip()
            if command:
                self.known["command"] = printable(command[:_LONGEST_COMMAND])


_holders: dict[int, _Holder] = {}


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
    holder = _holders.get(pid)
    if holder is None:
        for old in list(_holders.values()):
            if old.read_at and time.monotonic() - old.read_at > _FORGET_AFTER_S:
                _holders.pop(old.pid, None)
        holder = _holders[pid] = _Holder(pid)
    holder.refresh(local)
    process = new_process(pid, **from_driver | holder.known)
    if _is_mps_server(process):
        process["kind"] = "mps-server"
    return process
