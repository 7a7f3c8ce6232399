"""What nobody foresaw gets one line, and a log keeps its traceback."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from accelmon.common import crash_log
from accelmon.common.crashes import explain
from accelmon.common.processes import module_command
from accelmon.jobs.storage.store import Store
from tests.rigs.processes import posix_only, shows_a_crash

FAULT = "def fault(*_, secret='hunter' + str(2), **__): raise LookupError('two\\nlines \\x1b[2J')"


def run_with(planted, *arguments):
    script = f"{FAULT}\n{planted}\nfrom accelmon.__main__ import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, encoding="utf-8")


def log_named_in(line):
    return Path(line.strip().partition("traceback in ")[2])


@pytest.mark.parametrize(
    "planted",
    [
        "import accelmon.cli.jobs as jobs; jobs.jobs_command.callback = fault",
        "import sys; sys.modules['click'] = type('Broken', (), {'__getattr__': fault})()",
    ],
    ids=["in a command", "in an import"],
)
def test_one_line_names_a_private_log_that_holds_no_variables(planted, home):
    done = run_with(planted, "jobs")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and shows_a_crash(line)
    assert "LookupError: two lines" in line and "\x1b" not in line
    log = log_named_in(line)
    assert log.parent == home and "in fault" in log.read_text() and "hunter2" not in log.read_text()
    assert sys.platform == "win32" or log.stat().st_mode & 0o077 == 0


def test_a_thread_gets_the_same_line():
    start = "lambda **_: threading.Thread(target=fault).start()"
    done = run_with(
        f"import threading, accelmon.cli.jobs as jobs; jobs.jobs_command.callback = {start}", "jobs"
    )
    [line] = done.stderr.splitlines()
    assert "in fault" in log_named_in(line).read_text()


def test_a_child_of_ours_gets_the_same_line():
    done = subprocess.run(module_command("accelmon.missing"), capture_output=True, encoding="utf-8")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "ModuleNotFoundError" in log_named_in(line).read_text()


@posix_only
def test_a_fault_in_the_readings_spares_the_command_and_is_in_its_result():
    planted = "from accelmon.jobs.observing.observer import Observer; Observer._take_samples = fault"
    done = run_with(planted, "exec", "sh", "-c", "echo ran; exit 3")
    assert (done.returncode, done.stdout) == (3, "ran\n")
    assert "The readings stopped early" in Store().results()[0]["telemetry_note"]


def test_the_log_goes_elsewhere_if_the_data_folder_cannot_be_written(home, tmp_path, monkeypatch):
    home.write_text("a file")
    monkeypatch.setattr(crash_log, "local_folder", lambda: tmp_path / "local")
    assert log_named_in(explain(LookupError())) == tmp_path / "local" / "crashes.log"


def test_the_logs_stay_small_and_keep_the_newest(home):
    for number in range(200):
        path = crash_log.keep(f"{'x' * 100_000} number {number}")
    assert "number 199" in path.read_text()
    assert sum(log.stat().st_size for log in home.iterdir()) <= 2 * crash_log.MAX_BYTES


@pytest.mark.parametrize(
    ("number", "remedy"),
    [(errno.EMFILE, "ulimit -n"), (errno.ENOSPC, "Free some space"), (errno.EACCES, "Cannot use some/path")],
)
def test_what_the_user_can_mend_is_no_crash(number, remedy, home):
    assert remedy in explain(OSError(number, os.strerror(number), "some/path"))
    assert not home.exists()
