import json
import signal
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

from tests.rigs.machine import Machine
from tests.rigs.nvml import COMPILER
from tests.rigs.tools import Tools

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Started in the background or under nohup, we would hand these to every child as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    for number in (signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    """Tests that need a real GPU run only when asked for, with `-m gpu`."""
    if not config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps every test away from the user's results, settings and queue."""
    monkeypatch.setenv("ACCELMON_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ACCELMON_CONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("ACCELMON_TURNS", str(tmp_path / "turns"))
    return tmp_path / "home"


@pytest.fixture
def accelmon():
    """Runs the real program and checks its exit status. With --json, `.records` holds what it printed."""

    def run(*arguments, status=0, timeout=120, **options):
        command = [sys.executable, "-m", "accelmon", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=timeout, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        if "--json" in arguments:
            done.records = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """`simulate(nvidia=2, amd=1)` returns a Machine, whose cards every process started afterwards sees."""
    if sys.platform != "linux" or not COMPILER:
        pytest.skip("the simulated drivers need Linux and a C compiler")

    def build(nvidia=0, amd=0):
        machine = Machine(tempfile.mkdtemp(prefix="rig", dir=tmp_path), nvidia, amd)
        for name, value in machine.environment.items():
            monkeypatch.setenv(name, value)
        return machine

    return build


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A PATH that holds no vendor's tool but the stand-ins that the test installs."""
    folder = Tools(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(folder.folder))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no-rocm"))
    return folder
