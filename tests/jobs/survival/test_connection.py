"""Jobs outlive the connection: a real sshd on loopback, whose client is killed."""

import os
import shlex

import pytest

from accelmon.jobs.storage.store import Store
from tests.rigs.processes import ACCELMON, eventually, linux_only, living_under

pytestmark = linux_only
Terminal = pytest.importorskip("tests.rigs.terminal").Terminal


@pytest.fixture
def server(sshd):
    ours = {name: value for name, value in os.environ.items() if name.startswith("ACCELMON_")}
    return sshd({**ours, "LANG": "C.UTF-8"})


def status():
    return Store().job(1)["status"]


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "trap '' HUP;"], ids=["SIGHUP", "no SIGHUP"])
def test_the_screen_goes_and_its_job_stays(server, before, tmp_path, home):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    # Where the session's leader ignores SIGHUP and stays, nobody passes one on.
    login = server.ssh("-tt", "box", f"{before} {shlex.join(ACCELMON)}; true")
    with Terminal(login) as terminal:
        terminal.wait_for("Devices")
        viewers = eventually(
            lambda: len(found := living_under(home)) >= 3 and found
        )  # shell, screen, sampler
        terminal.press("!")
        terminal.read_for(0.3)
        terminal.press(f"echo half-$((6*7)); cat {gate}", "enter")
        terminal.wait_for("half-42")
        terminal.process.kill()
        eventually(lambda: not set(viewers) & set(living_under(home)), seconds=3)
    assert status() == "running"

    with Terminal(login) as terminal:
        terminal.wait_for("half-42")
        gate.write_text("the end\n")
        eventually(lambda: terminal.read() is not None and status() == "done")
        terminal.process.kill()
    [result] = Store().results()
    offsets = Store().evidence(result["id"])["trace"]["offsets_s"]
    assert offsets[-1] > result["details"]["wall_s"] - 1  # it went on recording
    eventually(lambda: not living_under(home))


@pytest.mark.slow
def test_a_benchmark_in_the_foreground_goes_on(server, home):
    run = [*ACCELMON, "run", "matmul", "-d", "numpy", "-p", "n=32,48,64", "--min-time", "0.5"]
    with Terminal(server.ssh("-tt", "box", shlex.join(run))) as terminal:
        terminal.wait_for("1/3")
        terminal.process.kill()
    eventually(lambda: not living_under(home))
    assert status() == "done"
    assert [result["status"] for result in Store().results()] == ["ok"] * 3


@pytest.mark.slow
def test_a_detached_command_lets_ssh_return_and_is_cancelled_from_another_login(server, spawn, home):
    def over_ssh(*arguments):
        output, errors = spawn(*server.ssh("box", shlex.join([*ACCELMON, *arguments]))).communicate(
            timeout=60
        )
        return output + errors

    assert "Job 1" in over_ssh("exec", "--detach", "sh", "-c", "echo begun; sleep 600 & sleep 600")
    eventually(lambda: over_ssh("logs", "1") == "begun\n")
    assert "cancelled" in over_ssh("cancel", "1")
    eventually(lambda: not living_under(home))
