"""Started in odd surroundings, the program works, or says in one line why it cannot."""

import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from accelmon.common.crashes import NO_MORE_PROCESSES
from tests.rigs.processes import ACCELMON, eventually, linux_only, posix_only, shows_a_crash

pytestmark = [posix_only, pytest.mark.slow]


@pytest.mark.parametrize(
    "command", ["--help", "snapshot", "watch --count 1 --csv", "results --json", "export -o -"]
)
def test_a_closed_stdout_is_an_error(accelmon, command):
    accelmon("exec", "true")
    [line] = accelmon(*command.split(), status=1, preexec_fn=partial(os.close, 1)).stderr.splitlines()
    assert "stdout: it is closed" in line


@linux_only
def test_a_full_stdout_is_an_error(accelmon):
    done = accelmon("snapshot", status=1, preexec_fn=lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1))
    assert "stdout: No space left" in done.stderr


def test_with_stderr_closed_our_remarks_stay_out_of_stdout(accelmon):
    assert accelmon("exec", "echo", "mine", preexec_fn=partial(os.close, 2)).stdout == "mine\n"


@pytest.mark.parametrize("variable", ["ACCELMON_HOME", "ACCELMON_CONFIG", "ACCELMON_TURNS"])
def test_a_folder_in_nobodys_home_is_refused_before_anything_runs(accelmon, monkeypatch, variable):
    monkeypatch.setenv(variable, "~no-such-user/x")
    done = accelmon("exec", "echo", "ran", status=2)
    assert f"{variable} is '~no-such-user/x'" in done.stderr and not done.stdout


def test_a_workers_death_is_known_though_sigchld_is_ignored(accelmon, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nexit 9\n")
    python.chmod(0o700)
    ignore = partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    assert "status 9" in accelmon("run", "matmul", "--python", python, status=1, preexec_fn=ignore).stderr


@pytest.mark.parametrize(
    ("module", "where"),
    [
        ("accelmon.common.errors", "interrupt()"),
        ("click", "interrupt()"),
        ("click", "Finalized()"),  # Python drops what a finalizer raises
        ("sqlite3", "type('Made', (), {'field': Named()})"),  # and before 3.12 wraps this in a RuntimeError
    ],
)
def test_ctrl_c_during_start_up_is_quiet(module, where):
    script = f"""if True:
        import runpy, signal, sys
        def interrupt(*_): signal.raise_signal(signal.SIGINT)
        class Finalized: __del__ = interrupt
        class Named: __set_name__ = interrupt
        class Finder:
            def find_spec(name, *_):
                if name == {module!r}: {where}
        sys.meta_path.insert(0, Finder)
        runpy.run_module("accelmon", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", script, "exec", "echo", "ran"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, b"", b"")


@pytest.fixture
def stranger():
    """Runs a command with no HOME, as a UID that has no name. So a limit on processes counts only these."""
    if sys.platform != "linux" or os.geteuid() or not (shutil.which("setpriv") and shutil.which("prlimit")):
        pytest.skip("needs root and util-linux to change user")
    uid = 50_000 + os.getpid() % 10_000
    folder = Path(f"/tmp/accelmon-{uid}")
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]  # Python may be in /root
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *reading]

    def is_idle():
        return all(p.info["uids"].real != uid for p in psutil.process_iter(["uids"]) if p.info["uids"])

    if folder.exists() or not is_idle() or subprocess.run([*become, "true"]).returncode:
        pytest.skip(f"cannot become UID {uid}, or it is in use")

    def run(*command, most_processes=200):
        limited = [*become, "prlimit", f"--nproc={most_processes}", *command]
        done = subprocess.run(limited, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
        eventually(is_idle)
        assert not shows_a_crash(done.stderr), done.stderr
        assert not list(folder.rglob("crashes.log"))
        assert not any(shows_a_crash(log.read_text()) for log in folder.rglob("*.log"))
        return done

    yield run
    shutil.rmtree(folder, ignore_errors=True)


def test_a_user_with_no_name_and_no_home_keeps_results_and_is_told_where(stranger):
    assert stranger(*ACCELMON, "snapshot").returncode == 0
    done = stranger(*ACCELMON, "exec", "echo", "ran")
    assert done.stdout == "ran\n" and "results go to /tmp/accelmon-" in done.stderr
    assert "echo ran" in stranger(*ACCELMON, "jobs").stdout


def test_at_any_limit_on_processes_a_command_runs_or_the_limit_is_named(stranger):
    for most in (1, 2, 3, 4, 6, 8, 10, 200):
        done = stranger(*ACCELMON, "exec", "echo", "ran", most_processes=most)
        assert (done.returncode, done.stdout) == (0, "ran\n") or NO_MORE_PROCESSES in done.stderr
    assert done.returncode == 0
    for most in (1, 3, 4):
        done = stranger(*ACCELMON, "exec", "--detach", "true", most_processes=most)
        assert done.returncode == 0 or NO_MORE_PROCESSES in done.stderr
    jobs = stranger(*ACCELMON, "jobs").stdout
    assert "failed" in jobs and "interrupted" not in jobs


@pytest.mark.parametrize("most", [1, 2, 3])
def test_at_a_limit_on_processes_a_measured_block_still_runs(stranger, most):
    script = "import accelmon\nwith accelmon.measure(): print('ran')"
    done = stranger(sys.executable, "-c", script, most_processes=most)
    assert (done.returncode, done.stdout) == (0, "ran\n") and NO_MORE_PROCESSES in done.stderr
