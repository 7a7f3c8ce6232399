"""SIGKILL at seeded random moments, a full disk, and many jobs on one store."""

import json
import os
import random
import shutil
import sqlite3
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from accelmon.jobs.follower import Follower
from accelmon.jobs.storage.store import Store
from tests.rigs.processes import ACCELMON, eventually, linux_only, living_under, shows_a_crash

pytestmark = [linux_only, pytest.mark.usefixtures("spawn")]
# For a longer hunt: ACCELMON_TEST_SEEDS=50 pytest tests/jobs/survival -k killed
SEEDS = range(int(os.environ.get("ACCELMON_TEST_SEEDS", "1")))


def benchmark(cases, lasting_s):
    sizes = ",".join(str(16 + case) for case in range(cases))
    return ["run", "matmul", "-d", "numpy", "-p", f"n={sizes}", "--min-time", lasting_s / cases]


def running(module, home):
    for process in living_under(home):
        with suppress(psutil.Error):
            if module in process.cmdline():
                return process
    return None


def kill_at_random(module, home, seed, within_s):
    victim = eventually(lambda: running(module, home))
    time.sleep(random.Random(seed).uniform(0, within_s))
    victim.kill()


def check_after(home):
    """Nothing is left running, the store is sound, and it holds every result that was ever announced."""
    eventually(lambda: not living_under(home))
    store = Store()
    with closing(sqlite3.connect(store.path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    for job in store.jobs():
        follower = Follower(job)
        while follower.poll():
            pass
        assert not follower.active
        assert all(result in store.results(job["id"]) for result in follower.results)
    return store


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_runner_killed(spawn, accelmon, home, seed):
    viewer = spawn(*ACCELMON, *benchmark(8, lasting_s=1.2), "--json")
    kill_at_random("accelmon.jobs.running.runner", home, seed, within_s=0.9)
    printed, errors = viewer.communicate()
    assert not shows_a_crash(errors) and viewer.returncode == 1
    store = check_after(home)
    kept = store.results()
    assert store.job(1)["status"] == ("failed" if "did not start" in errors else "interrupted")
    assert all(json.loads(line) in kept for line in printed.splitlines())

    accelmon("resume", 1)
    results = check_after(home).results(1)
    assert [result["status"] for result in results] == ["ok"] * 8
    assert results[: len(kept)] == kept


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_worker_killed(spawn, home, seed):
    viewer = spawn(*ACCELMON, *benchmark(8, lasting_s=1.2))
    kill_at_random("accelmon.worker.main", home, seed, within_s=0.6)
    assert not shows_a_crash(viewer.communicate()[1])
    results = check_after(home).results()
    lost = [result for result in results if result["status"] != "ok"]
    assert len(results) == 8 and len(lost) <= 1  # none, if it died between two cases
    assert all(result["status"] == "failed" and "SIGKILL" in result["message"] for result in lost)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_screen_killed(home, seed):
    from tests.rigs.terminal import Terminal

    with Terminal(ACCELMON) as terminal:
        terminal.wait_for("Devices")
        terminal.press("!")
        terminal.read_for(0.3)
        terminal.press("sleep 1; echo the end", "enter")
        terminal.wait_until(lambda: Store().jobs() and Store().job(1)["status"] != "waiting")
        terminal.read_for(random.Random(seed).uniform(0, 1))
        terminal.process.kill()
    assert [result["status"] for result in check_after(home).results()] == ["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(("module", "status"), [("launch", "interrupted"), ("supervisor", "failed")])
def test_a_detached_commands_runner_or_supervisor_killed(accelmon, home, module, status):
    accelmon("exec", "--detach", "sh", "-c", "(setsid sleep 600 &); sleep 601")
    eventually(lambda: running("601", home))
    running(f"accelmon.jobs.observing.{module}", home).kill()
    assert check_after(home).job(1)["status"] == status


@pytest.mark.slow
def test_eight_jobs_at_once(spawn, home, tmp_path):
    def start(number):
        """Each has a queue of its own, as on eight hosts that share a home, so that none waits its turn."""
        work = benchmark(3, lasting_s=0.1) if number % 2 else ["exec", "sleep", "0.5"]
        return spawn(*ACCELMON, *work, env={**os.environ, "ACCELMON_TURNS": str(tmp_path / f"turns{number}")})

    for viewer in [start(number) for number in range(8)]:
        errors = viewer.communicate()[1]
        assert viewer.returncode == 0, errors
    store = check_after(home)
    assert [job["status"] for job in store.jobs()] == ["done"] * 8
    assert [result["status"] for result in store.results()] == ["ok"] * 16
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home, store.path)} == {0o700, 0o600}


@pytest.fixture
def small_disk(spawn, home):
    """A 1 MB home that only our commands see. Returns how to run one, and the way in from here."""
    if os.geteuid() or not shutil.which("unshare"):
        pytest.skip("mounting a small disk needs root and unshare")
    home.mkdir()
    holder = spawn(
        "unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && echo && exec cat', home
    )
    if not holder.stdout.readline():
        pytest.skip(f"cannot mount a tmpfs here: {holder.stderr.read()}")

    def start(*arguments):
        return spawn("nsenter", "-t", holder.pid, "-m", f"--wd={Path.cwd()}", *ACCELMON, *arguments)

    return start, Path(f"/proc/{holder.pid}/root{home}")


@pytest.mark.slow
def test_the_disk_fills_under_a_job(small_disk):
    start, disk = small_disk
    viewer = start(*benchmark(10, lasting_s=1.2), "--json")
    first = json.loads(viewer.stdout.readline())
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2**20))
    printed = [first, *map(json.loads, viewer.stdout)]
    errors = viewer.stderr.read()
    assert [result["status"] for result in printed] == ["ok"] * 10
    assert "disk is full" in errors and not shows_a_crash(errors)

    output, errors = start("exec", "echo", "ran").communicate()
    assert output == "ran\n" and "wall " in errors and "disk is full" in errors

    (disk / "filler").unlink()
    kept = [json.loads(line) for line in start("results", "--json").stdout]
    assert first in kept and all(result in kept for result in printed if result["id"] is not None)
    assert [result | {"id": 0} for result in kept] == [printed[result["case"]] | {"id": 0} for result in kept]
    [job] = [json.loads(line) for line in start("jobs", "--json").stdout]
    assert (job["status"], job["finished"]) == ("interrupted", len(kept))


@pytest.mark.slow
def test_a_detached_command_that_fills_the_disk_with_output_keeps_its_result(small_disk):
    start, _ = small_disk
    start("exec", "--detach", "sh", "-c", "yes | head -c 3000000; echo the end; exit 3").communicate()
    [result] = eventually(lambda: [json.loads(line) for line in start("results", "--json").stdout], 20)
    assert (result["details"]["exit_code"], result["details"]["last_lines"][-1]) == (3, "the end")
