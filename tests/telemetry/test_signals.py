import os
import signal
import socket
import subprocess
import sys

import pytest

from accelmon.common.errors import AccelmonError
from accelmon.telemetry.sampler import Sampler, read_once
from accelmon.telemetry.signals import send_signal
from tests.rigs.nvml import GIB, Holder
from tests.rigs.watching import pick, until

pytestmark = pytest.mark.usefixtures("tools")
HERE = socket.gethostname()


@pytest.fixture
def start():
    children = []

    def run(*arguments, code="import time; time.sleep(300)"):
        script = f"print(flush=True)\n{code}"
        children.append(subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE))
        children[-1].stdout.readline()
        return children[-1]

    yield run
    for child in children:
        child.kill()
        child.communicate()


def processes(sample):
    return sample["devices"][0]["processes"] if sample["devices"] else None


@pytest.mark.slow
def test_a_row_says_who_holds_the_card_and_keeps_that_when_the_process_ends(simulate, start):
    card = simulate(nvidia=1).nvidia[0]
    child = start("\x1b[2Jtrain", b"caf\xe9", code="while True: pass")
    card.set(processes=[Holder(child.pid, 2 * GIB, 70), Holder(child.pid, 2 * GIB, 70, graphics=True)])
    with Sampler(0.05) as stream:
        (row,) = processes(until(stream, lambda s: processes(s) and processes(s)[0]["cpu_percent"]))
        expected = {"pid": child.pid, "memory_bytes": 2 * GIB, "utilization_percent": 70, "kind": "compute"}
        assert pick(row, expected) == expected
        assert row["user"]
        assert row["command"].endswith("?[2Jtrain caf?")
        send_signal(row, HERE)
        assert child.wait(30) == -signal.SIGTERM
        (ended,) = processes(until(stream, lambda s: processes(s)[0]["started"] is None))
    assert ended == row | dict.fromkeys(["started", "cpu_percent", "age_s", "host_memory_bytes"])
    with pytest.raises(AccelmonError, match="has ended"):
        send_signal(row, HERE)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root to change user")
def test_a_user_with_no_name_is_shown_by_number(simulate, start):
    child = start(code="import os, time; os.setuid(54321); print(flush=True); time.sleep(300)")
    child.stdout.readline()
    simulate(nvidia=1).nvidia[0].set(processes=[Holder(child.pid, -1, 0), Holder(2**22 + 1)])
    nameless, gone = processes(read_once())
    assert (nameless["user"], nameless["memory_bytes"], nameless["utilization_percent"]) == ("54321", None, 0)
    assert (gone["user"], gone["command"], gone["memory_bytes"]) == (None, None, GIB)


def test_in_a_container_a_pid_counts_only_if_that_process_has_a_gpu_open(simulate, start):
    machine = simulate(nvidia=1)
    machine.root.in_container()
    bystander, user = start(), start()
    machine.root.open_file(user.pid, 7, "/dev/nvidiactl")
    machine.nvidia[0].set(processes=[Holder(bystander.pid), Holder(user.pid)])
    doubtful, certain = processes(read_once())
    assert (doubtful["command"], doubtful["started"], doubtful["memory_bytes"]) == (None, None, GIB)
    refused = {
        "outside this container": (doubtful, HERE),
        "is on gpubox": (certain, "gpubox"),
        "has ended": (certain | {"started": certain["started"] - 5}, HERE),  # the PID has been reused
        "Unknown signal": (certain, HERE, "STOP"),
    }
    for reason, arguments in refused.items():
        with pytest.raises(AccelmonError, match=reason):
            send_signal(*arguments)
    assert (bystander.poll(), user.poll()) == (None, None)
    send_signal(certain, HERE, "KILL")
    assert user.wait(30) == -signal.SIGKILL
