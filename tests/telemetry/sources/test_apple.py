import os
import plistlib
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from accelmon.common.processes import start_time
from accelmon.telemetry.sampler import read_once
from accelmon.telemetry.sources import apple
from accelmon.telemetry.sources import tools as running
from accelmon.telemetry.sources.base import ABSENT, SourceError
from tests.rigs.processes import eventually
from tests.rigs.tools import printing
from tests.rigs.watching import codes, pick

IOREG = """+-o AGXAcceleratorG16X  <class AGXAcceleratorG16X, id 0x100000400, registered>
    {
      "PerformanceStatistics" = {"In use system memory"=1073741824,"Device Utilization %"=64}
      "model" = "Apple M4"
    }"""
PLIST = plistlib.dumps(
    {"elapsed_ns": 400_000_000, "gpu": {"freq_hz": 1200.0, "gpu_energy": 2000, "idle_ratio": 0.3}}
)
STREAM = f"while {printing(PLIST.decode())}; do sleep 0.1; printf '\\0'; done"


@pytest.fixture
def mac(simulate, tools, monkeypatch):
    """A Mac's user, who is not root."""
    machine = simulate()
    tools.install("ioreg", printing(IOREG))
    tools.install("sudo", '[ "$1" = -n ] && shift && exec "$@"')
    monkeypatch.setattr(os, "geteuid", lambda: 501)
    return lambda script: tools.install("powermetrics", script, machine.root.path / "usr/bin")


def test_ioreg_alone_gives_load_and_memory(mac):
    sample = read_once()
    expected = {
        "id": "apple:0", "name": "Apple M4", "source": "ioreg", "utilization_percent": 64, "power_w": None,
        "memory_used_bytes": 2**30, "memory_total_bytes": psutil.virtual_memory().total,
        "memory_shared": True,
    }  # fmt: skip
    assert [pick(device, expected) for device in sample["devices"]] == [expected]
    assert codes(sample) == ["no-power"]


def test_one_powermetrics_adds_power_and_ends_although_we_cannot_kill_it(mac, tools, monkeypatch):
    mac(STREAM)
    monkeypatch.setattr(running, "kill_tree", lambda pid: None)  # it is root's
    monkeypatch.setattr(running, "_unkillable", {})
    (probe,) = apple.open_powermetrics(0.1)
    expected = {"source": "powermetrics", "utilization_percent": 64, "power_w": 5, "clock_mhz": 1200}
    try:
        assert [pick(probe.read()[0], expected) for _ in range(2)] == [expected] * 2
    finally:
        probe.close()
    ((pid, arguments),) = tools.runs("powermetrics")
    assert not {"-o", "-u"} & set(arguments.split())  # no file is written
    assert tools.runs("sudo")[0][1].startswith("-n /")
    eventually(lambda: start_time(pid) is None)


def test_powermetrics_is_started_again_when_its_count_runs_out(mac, tools):
    mac(printing(PLIST.decode()))
    (probe,) = apple.open_powermetrics(0.1)
    eventually(lambda: probe.read()[0]["power_w"] == 5 and len(tools.runs("powermetrics")) > 2)
    probe.close()


def test_sudo_that_wants_a_password_is_no_fault(mac, tools):
    mac(STREAM)
    tools.install("sudo", "echo 'sudo: a password is required' >&2; exit 1")
    with pytest.raises(SourceError) as refusal:
        apple.open_powermetrics(0.1)
    assert refusal.value.code == ABSENT


def test_without_root_power_comes_from_ioreport(mac, monkeypatch):
    class Monitor:
        def get_cumulative_energy(self):
            return SimpleNamespace(gpu_mj=round(time.monotonic() * 12_000))

    monkeypatch.setitem(sys.modules, "zeus_apple_silicon", SimpleNamespace(AppleEnergyMonitor=Monitor))
    (probe,) = apple.open_ioreg(0.1)
    (device,) = probe.read()
    assert device["power_w"] == pytest.approx(12, rel=0.2)
    assert device["energy_counter_j"] == pytest.approx(time.monotonic() * 12, abs=60)
    assert probe.problems == []
