import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest
from hypothesis import settings

from tests.rigs.cuda.cards import why_not
from tests.rigs.machine import Machine
from tests.rigs.nvml import COMPILER
from tests.rigs.processes import shows_a_crash
from tests.rigs.tools import Tools

_ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # more would spin, on cores that other tests need

# Idle threads that spin make two tests at once many times slower than one after the other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

if sys.platform == "win32":  # where a pipe would get the code page, and the tests read UTF-8
    os.environ.setdefault("PYTHONIOENCODING", "utf-8")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Started in the background or under nohup, we would hand these to every child as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    for number in (signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption(
        "--hardware", action="store_true", help="run the `gpu` tests on this machine's cards, at full size"
    )


def pytest_xdist_auto_num_workers(config):
    """Most tests wait for a process, so two run at once. Not on real cards, which each test needs whole."""
    return 0 if config.getoption("hardware") else 2


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("hardware") and not config.getoption("hardware"):
            item.add_marker(pytest.mark.skip(reason="needs a real GPU: pytest -m gpu --hardware"))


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
        assert not shows_a_crash(done.stderr), done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        if "--json" in arguments:
            done.records = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run


def _machine(folder, nvidia, amd, computing):
    if sys.platform != "linux" or not COMPILER:
        pytest.skip("the simulated drivers need Linux and a C compiler")
    if computing and (reason := why_not()):
        pytest.skip(reason)
    return Machine(tempfile.mkdtemp(prefix="rig", dir=folder), nvidia, amd, computing)


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """`simulate(nvidia=2, amd=1)` returns a Machine, whose cards every process started afterwards sees.

    With `computing=True`, torch in those processes can use the NVIDIA cards.
    """
    if sys.platform != "linux" or not COMPILER:
        pytest.skip("the simulated drivers need Linux and a C compiler")

    def build(nvidia=0, amd=0, computing=False):
        machine = _machine(tmp_path, nvidia, amd, computing)
        if computing:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in machine.environment.items():
            monkeypatch.setenv(name, value)
        return machine

    return build


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Two cards that compute, for a file's tests. Only processes given `.whole_environment` see them."""
    machine = _machine(tmp_path_factory.mktemp("cards"), 2, 0, computing=True)
    machine.whole_environment = os.environ | machine.environment | _ONE_THREAD
    machine.whole_environment.pop("CUDA_VISIBLE_DEVICES", None)
    return machine


@pytest.fixture(scope="session")
def hardware(request):
    """Whether the `gpu` tests are on real cards."""
    return request.config.getoption("hardware")


@pytest.fixture(scope="module")
def gpu_environment(request, hardware):
    """For the processes that a file's `gpu` tests share."""
    return dict(os.environ) if hardware else request.getfixturevalue("rig").whole_environment


@pytest.fixture
def gpus(request, hardware, monkeypatch):
    """For a `gpu` test that runs the program: the Machine that it will see, or None on real cards."""
    if hardware:
        return None
    for name, value in _ONE_THREAD.items():
        monkeypatch.setenv(name, value)
    return request.getfixturevalue("simulate")(nvidia=2, computing=True)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A PATH that holds no vendor's tool but the stand-ins that the test installs."""
    folder = Tools(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(folder.folder))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no-rocm"))
    return folder
