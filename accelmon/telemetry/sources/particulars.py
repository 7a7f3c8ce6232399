"""What the system says of one process. On Linux, psutil would take ten times as long over the same files."""

import os
import re
import sys
import time
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from accelmon.common.text import printable
from accelmon.telemetry.sources import cgroups
from accelmon.telemetry.sysfs import read_bytes, system_root

_LONGEST_COMMAND = 4000


class Usage(NamedTuple):
    started: float  # as `processes.start_time` gives it
    age_s: float
    name: str  # its program's, which changes when it starts another
    cpu_s: float | None
    memory_bytes: int | None  # resident


def _tidy(command: str) -> str:
    return printable(command if len(command) <= _LONGEST_COMMAND else f"{command[:_LONGEST_COMMAND]}...")


if sys.platform == "linux":
    import pwd

    _TICKS, _PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")

    def usage(pid: int) -> Usage | None:
        """None if it has ended."""
        name, _, rest = (read_bytes(f"/proc/{pid}/stat", 1024) or b"").rpartition(b") ")
        fields = rest.split(None, 22)  # proc(5) numbers the first of these 3
        if len(fields) < 22 or fields[0] == b"Z":
            return None
        started = int(fields[19]) / _TICKS
        return Usage(
            started,
            time.clock_gettime(time.CLOCK_BOOTTIME) - started,
            os.fsdecode(name.partition(b"(")[2]),
            (int(fields[11]) + int(fields[12])) / _TICKS,
            int(fields[21]) * _PAGE_BYTES or None,  # none at all is a kernel thread, or one that is ending
        )

    @cache  # the answer may come over the network
    def _user_name(uid: int) -> str:
        try:
            return printable(pwd.getpwuid(uid).pw_name)
        except KeyError:
            return str(uid)

    def identity(pid: int) -> dict[str, str | None]:
        """Those of a Process's user, command, Slurm job and container that can be read."""
        known: dict[str, str | None] = {}
        if uid := re.search(rb"\nUid:\s+(\d+)", read_bytes(f"/proc/{pid}/status") or b""):
            known["user"] = _user_name(int(uid[1]))
        if command := (read_bytes(f"/proc/{pid}/cmdline") or b"").replace(b"\0", b" ").strip():
            known["command"] = _tidy(os.fsdecode(command))
        if membership := os.fsdecode(read_bytes(f"{system_root()}/proc/{pid}/cgroup") or b""):
            container = cgroups.container(membership)
            known["slurm_job"] = cgroups.slurm_job(membership)
            known["container"] = container and printable(container)
        return known

else:
    import psutil

    from accelmon.common.processes import start_time

    def usage(pid: int) -> Usage | None:
        if (started := start_time(pid)) is None:
            return None
        name, cpu_s, memory_bytes = "", None, None
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                name = process.name()
                cpu_s = sum(process.cpu_times()[:2])
                memory_bytes = process.memory_info().rss
        return Usage(started, time.time() - started, name, cpu_s, memory_bytes)

    def identity(pid: int) -> dict[str, str | None]:
        known: dict[str, str | None] = {}
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with suppress(psutil.AccessDenied):
                known["user"] = printable(process.username())
            if command := " ".join(process.cmdline()).strip():
                known["command"] = _tidy(command)
        return known
