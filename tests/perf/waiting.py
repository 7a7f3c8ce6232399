"""What 100 waiting jobs cost, and how long a launch takes beside them, on 8 simulated NVIDIA cards.

python -m tests.perf.waiting [benchmarks] [commands] [named] [foreground]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from accelmon.common.processes import kill_tree
from accelmon.jobs.storage.store import Store
from tests.rigs.machine import Machine
from tests.rigs.nvml import Holder
from tests.rigs.processes import ACCELMON, eventually, living_under

WAITING = 100
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
BENCHMARK = ["run", "vector-add", "-d", "numpy", "-p", "n=1000", "--min-time", "0"]
# The job with this number. Somebody else has every card, and a command of ours has the CPU.
KINDS = {
    "benchmarks": lambda _: [*BENCHMARK, "--detach"],
    "commands": lambda _: ["exec", "--detach", "--wait", "true"],
    "named": lambda number: ["exec", "--detach", "--wait", "-d", f"nvidia:{number % 8}", "true"],
    "foreground": lambda _: BENCHMARK,
}


def accelmon(*arguments):
    subprocess.run([*ACCELMON, *map(str, arguments)], check=True, **QUIET)


def launch_s(arguments):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        accelmon(*arguments)
        times.append(time.perf_counter() - began)
        accelmon("cancel", max(job["id"] for job in Store().active_jobs()))
    return median(times)


def cores(processes, seconds=20):
    """By the scheduler's count of nanoseconds, as a tick is too coarse for processes that hardly run."""

    def used_ns():
        files = [f"/proc/{p.pid}/task/{thread.id}/schedstat" for p in processes for thread in p.threads()]
        return sum(int(Path(file).read_text().split()[0]) for file in files)

    before = used_ns()
    time.sleep(seconds)
    return (used_ns() - before) / 1e9 / seconds


def measure(name, home):
    job = KINDS[name]
    timed = job(0) if "--detach" in job(0) else [*job(0), "--detach"]
    accelmon("exec", "--detach", "--wait", "-d", "cpu", "sleep", 3600)
    alone_s = launch_s(timed)
    not_waiting, started = set(living_under(home)), []
    for number in range(WAITING):
        started.append(subprocess.Popen([*ACCELMON, *job(number)], **QUIET))
        eventually(lambda: len(Store().active_jobs()) > len(started))
    time.sleep(5)
    load = cores(set(living_under(home)) - not_waiting)
    assert sum(job["status"] == "waiting" for job in Store().active_jobs()) == WAITING
    beside_s = launch_s(timed)
    print(
        f"{name}: {WAITING} waiting take {load:.1%} of a core (target 5%); a launch takes {beside_s:.2f} s, "
        f"{beside_s / alone_s:.2f} times its {alone_s:.2f} s with none (target 1.5)"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            machine = Machine(folder, nvidia=8)
            for card in machine.nvidia:
                card.set(processes=[Holder(os.getpid())])
            homes = dict.fromkeys(("ACCELMON_HOME", "ACCELMON_CONFIG"), folder)
            compiled = {"PYTHONDONTWRITEBYTECODE": "", "ACCELMON_TURNS": f"{folder}/turns"}
            with patch.dict(os.environ, machine.environment | homes | compiled):
                try:
                    measure(name, folder)
                finally:
                    for process in reversed(living_under(folder)):
                        kill_tree(process.pid)
