"""The main commands, on Windows."""

import os
import signal

import pytest

from accelmon.common.processes import module_command
from accelmon.jobs.storage.store import Store
from tests.rigs.processes import eventually

pytestmark = pytest.mark.slow


def test_it_reads_the_machine(windows):
    (sample,) = windows.records("snapshot")
    assert sample["cpu"]["memory_total_bytes"] > 0 and sample["devices"] == []
    assert "numpy" in windows.accelmon("list").partition("\ndevice ")[2]
    assert r"Runs on C:\venv\Scripts\python.exe" in windows.accelmon("doctor")


def test_a_benchmark_is_checked_kept_and_carried_to_linux(windows, accelmon):
    assert "FLOP/s" in windows.accelmon("run", "matmul", "-d", "numpy", "-p", "n=128", "--min-time", 0)
    (result,) = windows.records("results")
    assert (result["status"], result["check"]["passed"]) == ("ok", True)
    windows.accelmon("export", "-o", "jobs.jsonl")
    accelmon("import", windows.folder / "jobs.jsonl")
    assert Store().results() == [result]


def test_ctrl_c_cancels_a_benchmark(windows):
    running = windows.start("accelmon", "run", "matmul", "-d", "numpy", "-p", "n=128", "--min-time", 100)
    assert any(b"1/1 matmul" in line for line in running.stdout)
    os.killpg(running.pid, signal.SIGINT)  # Wine makes a console's Ctrl-C of it
    assert "Job 1 was cancelled" in windows.finish(running, status=130)
    eventually(lambda: not windows.living())


def test_a_worker_may_print_anything(windows):
    windows.write("plug_in.py", "def main(): print('✓')")
    windows.environment["PYTHONPATH"] = "."
    assert windows.run("python", *module_command("plug_in")[1:]) == "✓\n"


def test_jobs_take_turns_and_a_dead_one_holds_up_no_one(windows):
    windows.write(
        "turns.py",
        """
import os, subprocess, sys
from accelmon.jobs.running.queue import Ticket
code = "from accelmon.jobs.running.queue import *; t = Ticket('command', 'ab'); t.begin(0)"
code += "; print(flush=True); input(); os._exit(1)"
holder = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
holder.stdout.readline()
ticket = Ticket("command", "ab")
print(ticket.look().clear)
holder.communicate(b"\\n")
print(ticket.look().clear)
ticket.close()
print(os.listdir(ticket.inner_queue.parent))
""",
    )
    assert windows.run("python", "turns.py").splitlines() == ["[1]", "[0, 1]", "[]"]


def test_a_recorder_is_detached_alone_and_stopped(windows):
    assert "Recording to" in windows.accelmon("record", "--detach")
    assert "already running (PID" in windows.accelmon("record", status=1)
    assert "Stopped the recorder" in windows.accelmon("record", "--stop")
    eventually(lambda: not windows.living("boot.py"))
    assert windows.records("usage")[0]["recorded_s"] > 0
