"""The real recorder, in processes of its own."""

import json
import os
import re
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing

import psutil
import pytest
from pytest import approx

from accelmon.common.processes import start_time
from accelmon.history.database import history_path, reading
from accelmon.history.lock import Lock, running_recorder
from accelmon.history.reading import cells
from accelmon.history.usage import read_usage
from tests.history.made_up import NOON, card, process, record
from tests.rigs.nvml import Holder
from tests.rigs.processes import ACCELMON, eventually, linux_only, living_under, posix_only
from tests.rigs.sysfs import write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("spawn")]

_EAGER = "import accelmon.history.keeper as k, accelmon.__main__ as m; k.WRITE_EVERY_S = 0.3; m.main()"


@pytest.fixture
def recorder(spawn):
    """Starts one in the foreground that writes often, and returns once it records."""

    def start():
        started = spawn(sys.executable, "-c", _EAGER, "record")
        heard(started, "Recording to")
        return started

    return start


def heard(running, words):
    assert any(words in line for line in running.stderr)


def stretches():
    with reading() as database:
        return [tuple(row) for row in database.execute("SELECT start, stop FROM recorded WHERE device = 1")]


def catch_up():
    now = time.time()
    eventually(lambda: any(stop > now for _, stop in stretches()))


def test_detach_then_a_second_then_stop(accelmon, home):
    pid = int(re.search(r"PID (\d+)", accelmon("record", "--detach").stderr)[1])
    assert stretches() and running_recorder().pid == pid
    for again in (["record"], ["record", "--detach"]):
        assert f"already running (PID {pid})" in accelmon(*again, status=1).stderr
    asked = time.time()
    assert f"Stopped the recorder (PID {pid})" in accelmon("record", "--stop").stderr
    assert start_time(pid) is None
    assert sys.platform == "win32" or stretches()[-1][1] > asked
    eventually(lambda: not living_under(home))
    assert "No recorder" in accelmon("record", "--stop").stderr
    accelmon("record", "--stop", "--detach", status=2)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_it_with_nothing_lost(spawn, name):
    running = spawn(*ACCELMON, "record")
    heard(running, "Recording to")
    time.sleep(0.5)
    asked = time.time()
    running.send_signal(getattr(signal, name))
    assert running.wait() == 0 and stretches()[-1][1] > asked - 0.4


def test_after_a_kill_another_starts_and_the_gap_stays(recorder, home):
    first = recorder()
    first.kill()
    eventually(lambda: not living_under(home))
    recorder()
    assert len(stretches()) >= 2


@pytest.mark.parametrize("locked", [False, True], ids=["left by a dead one", "held from another container"])
def test_stop_signals_nothing_that_is_not_certainly_the_recorder(accelmon, spawn, locked):
    bystander = spawn(sys.executable, "-c", "input()")
    with closing(Lock()) as lock:
        lock.hold()
        with history_path(".lock").open("r+") as file:
            file.write(json.dumps([bystander.pid, start_time(bystander.pid) + locked]).ljust(64))
        if not locked:
            lock.close()
        told = accelmon("record", "--stop", status=int(locked)).stderr
    assert ("nothing was signalled" if locked else "No recorder") in told and bystander.poll() is None


@posix_only
def test_it_goes_on_when_its_folder_is_deleted(recorder, home):
    running = recorder()
    home.rename(home.with_name("gone"))
    shutil.rmtree(home.with_name("gone"))
    catch_up()
    eventually(lambda: running_recorder() == (running.pid,), 10)


@linux_only
def test_on_a_full_disk_it_says_so_and_catches_up_later(recorder):
    running = recorder()
    limits = psutil.Process(running.pid).rlimit(psutil.RLIMIT_FSIZE)
    psutil.Process(running.pid).rlimit(psutil.RLIMIT_FSIZE, (1000, limits[1]))
    heard(running, "the disk is full")
    full = time.time()
    time.sleep(1)
    psutil.Process(running.pid).rlimit(psutil.RLIMIT_FSIZE, limits)
    heard(running, "being written again")
    assert any(start < full and stop > full + 0.5 for start, stop in stretches())


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_it_does_not_start_on_a_newer_format(accelmon, home, options):
    record(NOON, 5)
    with closing(sqlite3.connect(history_path())) as file:
        file.execute("PRAGMA user_version = 99")
    assert "format 99, from a newer accelmon" in accelmon("record", *options, status=1).stderr
    eventually(lambda: not living_under(home))


def test_detach_says_why_it_cannot_record(accelmon, home):
    history_path().mkdir(parents=True)
    assert f"The history {history_path()} cannot be" in accelmon("record", "--detach", status=1).stderr
    eventually(lambda: not living_under(home))


@linux_only
@pytest.mark.parametrize(("group", "warns"), [("session-3.scope", True), ("accelmon.service", False)])
def test_it_warns_where_logind_will_end_it(accelmon, tmp_path, monkeypatch, group, warns):
    settings = "KillUserProcesses=yes\nKillExcludeUsers=nobody"
    files = {"etc/systemd/logind.conf": settings, "run/systemd/system/x": ""}
    write(tmp_path, files | {"proc/self/cgroup": f"0::/user.slice/{group}"})
    monkeypatch.setenv("ACCELMON_ROOT", str(tmp_path))
    assert ("when you log out" in accelmon("record", "--detach").stderr) == warns


def test_a_starved_cards_mean_and_energy(simulate, recorder):
    (starved,) = simulate(nvidia=1).nvidia
    starved.bursts(0.2, 1)
    running = recorder()
    time.sleep(20)
    running.terminate()
    running.wait()
    exact_j = sum(starved.energy_j(*stretch) for stretch in stretches())
    # The readings at each end are up to 100 J out, which is 1% of two minutes.
    assert read_usage(0, time.time()).devices[0]["energy_j"] == approx(exact_j, abs=150)
    with reading() as database:
        figures = [c for c in cells(database, "utilization_percent", 0, time.time(), 3600) if c[0] == 1]
    assert sum(cell[3] for cell in figures) / sum(cell[4] for cell in figures) == approx(20, abs=6)


def test_a_snapshot_knows_how_long_a_process_has_idled(simulate, accelmon):
    cards = simulate(nvidia=2).nvidia
    for each, load in zip(cards, (0, 50), strict=True):
        each.set(processes=[Holder(os.getpid(), load=load)])
    me = process(os.getpid(), load=0, started=start_time(os.getpid()))
    record(time.time() - 600, 600, lambda _: [card(uuid=each.uuid, processes=[me]) for each in cards])
    idle, busy = (
        each["processes"][0]["idle_s"] for each in accelmon("snapshot", "--json").records[0]["devices"]
    )
    assert idle > 600 and not busy
    history_path().write_bytes(b"rubbish" * 999)
    assert "is corrupt" in accelmon("snapshot").stderr
