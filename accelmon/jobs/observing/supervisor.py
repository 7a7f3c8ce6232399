"""The small process that stands between accelmon and the user's command.

As the command's parent it adopts orphans, so that the tree stays whole, and learns the exact exit status
and resource use. It shares the command's process group, so it can tell a signal that has reached the
command already (Ctrl-C) from one that was sent to accelmon alone. If accelmon is killed, it ends the tree.

`supervisor ORDERS REPORTS HELD PROGRAM COMMAND...` reads one byte an order. It writes a JSON line when it is
ready, when the command has started, when that has exited, and when its descendants have. HELD lists the
signals that are blocked only until it can catch them.

On Windows PROGRAM is the one whole line, and only the standard library can be imported. Nothing adopts
orphans there, so `Command` keeps the tree in a job object.
"""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from io import BufferedReader
from queue import SimpleQueue
from typing import Any, BinaryIO

from accelmon.common.startup import SIGCHLD_WAS_IGNORED

START, LEAVE = 255, 0  # orders; LEAVE spares the tree. Any other byte is a signal for the command
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGBREAK")
_PR_SET_CHILD_SUBREAPER = 36
_SAME_SIGNAL_S = 0.05

# Here and in whoever starts us: glibc's posix_spawn leaves two signals ignored, for the command to inherit.
subprocess._USE_POSIX_SPAWN = False  # type: ignore[misc]


def passed_signals() -> list[int]:
    """Those that are ignored, as under nohup, are left so for the command to inherit."""
    numbers = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def share(descriptor: int) -> str:
    """Lets the next child inherit a file, and names it for `_inherited`."""
    os.set_inheritable(descriptor, True)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.get_osfhandle(descriptor)
    return str(descriptor)


def _inherited(name: str) -> int:
    descriptor = int(name)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, 0)
    os.set_inheritable(descriptor, False)
    return descriptor


def adopt_orphans() -> None:
    if sys.platform == "linux":
        with suppress(ImportError):  # some builds of Python have no ctypes
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    from accelmon.common.processes import kill_tree, process_tree

    for _ in range(50):  # a process may fork between the listing and the kill
        descendants = process_tree(os.getpid())[1:]
        for process in descendants:
            kill_tree(process.pid)
        if not descendants:
            return
        time.sleep(0.02)


def _spawn(program: str, command: list[str]) -> subprocess.Popen[bytes]:
    if sys.platform == "win32":
        return subprocess.Popen(program, close_fds=False)
    options: dict[str, Any] = {"close_fds": False}
    if os.environ.pop(SIGCHLD_WAS_IGNORED, None):
        options["preexec_fn"] = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        return subprocess.Popen(command, executable=program, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return subprocess.Popen(["/bin/sh", program, *command[1:]], **options)  # a script with no #! line


class _Supervisor:
    def __init__(self, reports: BinaryIO, held: list[int]) -> None:
        self._reports = reports
        self._spawned: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._caught: dict[int, float] = {}
        for number in passed_signals():
            signal.signal(number, lambda number, _: self._caught.update({number: time.monotonic()}))
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, held)

    def run(self, program: str, command: list[str], orders: BufferedReader) -> None:
        adopt_orphans()
        self._report(supervisor=os.getpid())
        if orders.peek(1)[:1] in (b"", bytes([LEAVE])):  # any other order starts the command
            return
        try:
            # The thread first: were it refused later, nobody would watch the command.
            threading.Thread(target=self._obey, args=[orders], daemon=True).start()
            began = time.perf_counter()  # on Windows, `monotonic` may tick only every 16 ms
            child = _spawn(program, command)
        except (OSError, RuntimeError) as error:
            # Most of Windows' errors share one errno, so the words go too.
            self._report(errno=getattr(error, "errno", errno.EAGAIN), cause=getattr(error, "strerror", None))
            return
        self._caught.clear()  # these came too early to reach the command
        self._spawned.put(child)
        self._report(pid=child.pid)
        _let_go_of_streams()
        self._wait(child)
        self._report(status=child.returncode, wall_s=time.perf_counter() - began, **_usage())
        _reap_all()
        self._report(wall_s=time.perf_counter() - began, **_usage())

    def _wait(self, child: subprocess.Popen[bytes]) -> None:
        if sys.platform == "win32":
            child.wait()
        else:
            while (ended := os.wait())[0] != child.pid:
                pass
            child.returncode = os.waitstatus_to_exitcode(ended[1])

    def _obey(self, orders: BufferedReader) -> None:
        child = self._spawned.get()
        while order := orders.read(1):
            if order[0] == LEAVE:
                os._exit(0)
            if order[0] != START:
                self._pass_on(order[0], child)
        if sys.platform == "win32":
            child.kill()
        else:
            end_descendants()

    def _pass_on(self, number: int, child: subprocess.Popen[bytes]) -> None:
        time.sleep(_SAME_SIGNAL_S)
        caught = self._caught.get(number)
        reached_the_group = caught is not None and time.monotonic() - caught < 1
        if not reached_the_group and child.returncode is None and sys.platform != "win32":
            with suppress(OSError):
                os.kill(child.pid, number)

    def _report(self, **report: Any) -> None:
        with suppress(OSError):
            self._reports.write(json.dumps(report).encode() + b"\n")


def _let_go_of_streams() -> None:
    """A pipe's other end must see it close when the command closes it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)


def _reap_all() -> None:
    if sys.platform != "win32":
        with suppress(ChildProcessError):
            while True:
                os.wait()


def _usage() -> dict[str, float]:
    """The CPU time of every process that has ended, and the peak memory of the largest.

    A child's peak starts from its parent's, so one up to `floor_bytes` says nothing of the command.
    """
    if sys.platform == "win32":
        return {}
    import resource

    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    floor = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:  # noqa: PTH123
        floor = int(status.read().split(b"\nVmHWM:")[1].split()[0])  # without our own parent's
    unit = 1 if sys.platform == "darwin" else 1024
    cpu_s = used.ru_utime + used.ru_stime
    return {"cpu_s": cpu_s, "largest_bytes": used.ru_maxrss * unit, "floor_bytes": floor * unit}


def main() -> None:
    orders = os.fdopen(_inherited(sys.argv[1]), "rb")
    reports = os.fdopen(_inherited(sys.argv[2]), "wb", buffering=0)
    _Supervisor(reports, json.loads(sys.argv[3])).run(sys.argv[4], sys.argv[5:], orders)
    os._exit(0)  # a thread is still reading the orders
