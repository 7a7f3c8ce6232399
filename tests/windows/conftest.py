"""Runs the checkout's source in a real Windows CPython, under Wine. `set-up`, beside this, installs one."""

import json
import os
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.rigs.processes import living_under

ROOT = Path(__file__).resolve().parents[2]


def _windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Windows:
    """Commands start in `folder`. The virtualenv leads PATH, and `folder / "bin"` follows it."""

    def __init__(self, installed, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",  # to Windows this is US English, whose code page is 1252
            "WINEPREFIX": str(installed / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",  # NumPy aborts in Wine's own
            "WINEPATH": rf"C:\venv\Scripts;{_windows_path(folder / 'bin')};C:\py\Library\bin",
            "PYTHONPATH": _windows_path(ROOT),
            **{f"ACCELMON_{name}": _windows_path(folder / name) for name in ("HOME", "CONFIG", "TURNS")},
        }
        # Wine's services outlive a command. Started apart, they hold no test's pipe and are no test's.
        apart = {name: value for name, value in self.environment.items() if not name.startswith("ACCELMON")}
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        for command in (["wineserver", "-p20"], ["wine", "cmd", "/c", "exit"]):
            subprocess.run(command, env=apart | {"WINEPATH": ""}, start_new_session=True, **quiet)

    def start(self, *command):
        return subprocess.Popen(
            ["wine", *map(str, command)],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # Wine cannot give Python a file
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def finish(self, process, status=0):
        """What it printed. Wine leaves the pipe open in a detached runner, so its end is not waited for."""
        printed, deadline = b"", time.monotonic() + 120
        with process.stdout as pipe:
            while True:
                ended = process.poll() is not None
                chunk = os.read(pipe.fileno(), 2**16) if select.select([pipe], [], [], 0.02)[0] else b""
                printed += chunk
                if ended and not chunk:
                    break
                assert time.monotonic() < deadline, printed
                time.sleep(0.01)
        text = printed.decode("utf-8", "replace").replace("\r\n", "\n")
        assert process.returncode == status and "Fatal Python error" not in text, text
        return text

    def run(self, *command, status=0):
        return self.finish(self.start(*command), status)

    def accelmon(self, *arguments, status=0):
        return self.run("accelmon", *arguments, status=status)

    def records(self, *arguments):
        lines = self.accelmon(*arguments, "--json").splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def living(self, word=""):
        """The test's processes that have the word in their command line, as Linux sees them."""
        found = []
        for process in living_under(self.environment["ACCELMON_HOME"]):
            with suppress(psutil.Error):
                if word in " ".join(process.cmdline()):
                    found.append(process)
        return found


@pytest.fixture
def windows(tmp_path):
    installed = os.environ.get("ACCELMON_TEST_WINE")
    if not installed:
        pytest.skip("needs Wine: run `tests/windows/set-up FOLDER`, then set ACCELMON_TEST_WINE=FOLDER")
    program = Path(installed, "prefix/drive_c/venv/Scripts/accelmon.exe")
    assert program.exists(), f"ACCELMON_TEST_WINE is set, but `tests/windows/set-up` has not made {program}"
    machine = Windows(Path(installed).resolve(), tmp_path)
    yield machine
    for process in machine.living():
        with suppress(psutil.Error):
            process.kill()
