"""Windows' job objects. Windows gives an orphan no new parent, so only one of these keeps a tree whole."""

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint32, c_void_p

assert sys.platform == "win32"

_KERNEL = ctypes.WinDLL("kernel32")
_KERNEL.CreateJobObjectW.restype = _KERNEL.OpenProcess.restype = c_void_p
_ACCOUNTING, _PROCESS_IDS, _LIMITS = 1, 3, 9  # kinds of information
_BREAKAWAY_OK, _KILL_ON_JOB_CLOSE = 0x800, 0x2000
_TO_ASSIGN, _TO_QUERY = 0x101, 0x400  # rights to a process
_LIMITS_BYTES = 144 if ctypes.sizeof(c_void_p) == 8 else 112


class _ProcessIds(ctypes.Structure):
    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("pids", c_size_t * 4096))


@contextmanager
def _opened(pid: int, rights: int) -> Iterator[c_void_p]:
    process = c_void_p(_KERNEL.OpenProcess(rights, False, pid))
    try:
        yield process
    finally:
        _KERNEL.CloseHandle(process)


def is_in_a_job_object(pid: int) -> bool:
    answer = ctypes.c_int()
    with _opened(pid, _TO_QUERY) as process:
        _KERNEL.IsProcessInJob(process, None, ctypes.byref(answer))
    return bool(answer.value)


class JobObject:
    """Holds a process and all that it starts from now on, and ends them if we die.

    Where Windows will not put the process in it, it stays empty.
    """

    def __init__(self, pid: int) -> None:
        self._handle = c_void_p(_KERNEL.CreateJobObjectW(None, None))
        # Without BREAKAWAY_OK, a program that asks to start another outside it would fail.
        self._limit(_BREAKAWAY_OK | _KILL_ON_JOB_CLOSE)
        with _opened(pid, _TO_ASSIGN) as process:
            _KERNEL.AssignProcessToJobObject(self._handle, process)
        self._cpu_before_s = 0.0
        self._cpu_before_s = self.cpu_s()

    def _limit(self, flags: int) -> None:
        limits = struct.pack("16xI", flags).ljust(_LIMITS_BYTES, b"\0")
        _KERNEL.SetInformationJobObject(self._handle, _LIMITS, limits, len(limits))

    def _query(self, kind: int, into: "ctypes.Structure | ctypes.Array[ctypes.c_int64]") -> None:
        _KERNEL.QueryInformationJobObject(self._handle, kind, ctypes.byref(into), ctypes.sizeof(into), None)

    def pids(self) -> list[int]:
        self._query(_PROCESS_IDS, found := _ProcessIds())
        return list(found.pids[: found.listed])

    def cpu_s(self) -> float:
        """Since it was made, counting the processes that have ended."""
        self._query(_ACCOUNTING, used := (ctypes.c_int64 * 6)())
        return float(used[0] + used[1]) / 1e7 - self._cpu_before_s  # user and kernel, in 100 ns

    def end(self) -> None:
        _KERNEL.TerminateJobObject(self._handle, 1)

    def let_go(self) -> None:
        """What still runs will outlive us."""
        self._limit(_BREAKAWAY_OK)
