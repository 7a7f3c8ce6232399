"""The sources that run a vendor's tool."""

import json
import os
import time
from itertools import islice
from unittest.mock import Mock

import pytest

from accelmon.common.processes import start_time
from accelmon.telemetry.sampler import Sampler, read_once
from accelmon.telemetry.sampling.vendors import Vendor
from accelmon.telemetry.sources import tools as running
from accelmon.telemetry.sources.base import SourceError
from tests.rigs.nvml import GIB, Holder
from tests.rigs.processes import eventually, posix_only
from tests.rigs.tools import printing
from tests.rigs.watching import codes, force, pick, statuses, until

ROCM_SMI = printing(json.dumps({"card0": {"GPU use (%)": "71", "PCI Bus": "0000:80:00.0"}}))
METRIC = [
    {
        "gpu": 0,
        "usage": {"gfx_activity": {"value": 88, "unit": "%"}},
        "temperature": {"edge": "N/A", "hotspot": 70},
    }
]
STATIC = [
    {"gpu": 0, "asic": {"market_name": "MI300X"}, "limit": {"socket_power": {"value": 750, "unit": "W"}}}
]
AMD_SMI = (
    f'if [ "$1" = static ]; then {printing(json.dumps(STATIC))}; else {printing(json.dumps(METRIC))}; fi'
)


@pytest.mark.slow
def test_nvidia_smi_is_one_loop_that_follows_the_cards(simulate, tools):
    machine = simulate(nvidia=3)
    lost_at_start, card, _ = machine.nvidia
    lost_at_start.set(fault="lost")
    card.set(low=50, high=50, idle_w=165, full_w=165, throttle=["power-cap"], processes=[Holder(os.getpid())])
    card.refuse("fan")
    tools.install_nvidia_smi(machine.root.path / "usr/lib/wsl/lib")
    force(nvidia="nvidia-smi")
    expected = {
        "source": "nvidia-smi", "uuid": card.uuid, "pci": card.pci, "utilization_percent": 50, "power_w": 165,
        "memory_used_bytes": 3 * GIB, "fan_percent": None, "throttle": ["power-cap"],
    }  # fmt: skip
    with Sampler(0.1) as stream:
        sample = until(stream, lambda s: statuses(s) == ["lost", "ok", "ok"] and s["devices"][1]["processes"])
        assert pick(sample["devices"][1], expected) == expected
        assert [(p["pid"], p["memory_bytes"]) for p in sample["devices"][1]["processes"]] == [
            (os.getpid(), GIB)
        ]
        lost_at_start.set(fault=None)
        card.set(fault="lost")
        until(stream, lambda s: statuses(s) == ["ok", "lost", "ok"])
        card.set(fault="hang")
        until(stream, lambda s: statuses(s)[2] == "stale")
    (loop,) = [pid for pid, arguments in tools.runs("nvidia-smi") if "-lms" in arguments]
    eventually(lambda: start_time(loop) is None)


@pytest.mark.slow
def test_nvidia_smi_is_kept_from_a_sleeping_card(simulate, tools):
    machine = simulate(nvidia=2)
    sleeper = machine.nvidia_on_bus[0]
    sleeper.sleep()
    tools.install_nvidia_smi()
    force(nvidia="nvidia-smi")
    assert statuses(read_once()) == ["asleep", "ok"]
    assert machine.nvidia[0].calls == 0


def test_without_nvml_nvidia_smi_is_chosen(simulate, tools, monkeypatch):
    machine = simulate(nvidia=1)
    tools.install_nvidia_smi()
    script = (tools.folder / "nvidia-smi").read_text(encoding="utf-8").splitlines()[-1]
    tools.install("nvidia-smi", f"ACCELMON_RIG_NVML={machine.environment['ACCELMON_RIG_NVML']} {script}")
    monkeypatch.delenv("ACCELMON_RIG_NVML")
    sample = read_once()
    assert ([device["source"] for device in sample["devices"]], sample["problems"]) == (["nvidia-smi"], [])


def test_amd_smi_comes_before_rocm_smi_and_may_warn_first(simulate, tools):
    simulate()
    tools.install("amd-smi", f"echo 'WARNING: user is not in the render group'; echo oops >&2; {AMD_SMI}")
    tools.install("rocm-smi", ROCM_SMI)
    expected = {
        "source": "amd-smi",
        "name": "MI300X",
        "utilization_percent": 88,
        "temperature_c": 70,
        "power_limit_w": 750,
    }
    assert [pick(device, expected) for device in read_once()["devices"]] == [expected]
    assert tools.runs("rocm-smi") == []


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("exec sleep 300", "amd-smi hangs"),
        ("exit 0", "amd-smi printed no reading"),
        ("echo 'No JSON data to report' >&2", "No JSON data to report"),
        ("printf '\\377\\033[2J{'; exit 3", "exited with status 3"),
    ],
)
def test_a_failing_tool_is_named_and_the_next_is_tried(simulate, tools, monkeypatch, script, said):
    simulate()
    tools.install("amd-smi", script)
    tools.install("rocm-smi", ROCM_SMI)
    monkeypatch.setattr(running, "TIMEOUT_S", 1.5)
    vendor = Vendor("amd", None, 0.1, {}, lambda key: None)
    vendor.tend(time.monotonic())
    vendor.wait(30)
    vendor.slots[0].read()
    (device,), (problem,) = vendor.rows(0, time.monotonic())
    assert (device["source"], device["utilization_percent"], problem["code"]) == (
        "rocm-smi",
        71,
        "tool-failed",
    )
    assert said in problem["message"]
    assert "\x1b" not in problem["message"]
    assert not any(start_time(pid) for pid, _ in tools.runs("amd-smi"))


@posix_only
def test_a_tool_that_cannot_be_killed_is_not_run_again(tools, monkeypatch):
    tools.install("stuck", "exec sleep 300")
    monkeypatch.setattr(running, "TIMEOUT_S", 0.1)
    monkeypatch.setattr(running, "kill_tree", lambda pid: None)
    monkeypatch.setattr(running, "_unkillable", {})
    try:
        for message in ("hangs", "not run again"):
            with pytest.raises(SourceError, match=message):
                running.run_tool("stuck", ["stuck"])
    finally:
        running._unkillable["stuck"].kill()
        running._unkillable["stuck"].wait()


def test_a_forced_tool_that_is_missing_is_named(simulate, tools):
    simulate(nvidia=1, amd=1)
    force(amd="amd-smi")
    sample = read_once()
    assert (statuses(sample), codes(sample)) == (["ok"], ["no-source", "source-missing"])
    assert "amd-smi is not installed" in sample["problems"][1]["message"]


@pytest.mark.slow
def test_a_tool_is_polled_no_faster_than_it_answers_and_replaced_when_it_stops(simulate, tools):
    simulate()
    tools.install("amd-smi", AMD_SMI)
    tools.install("rocm-smi", ROCM_SMI)
    with Sampler(0.02, complete=True) as stream:
        samples = list(islice(stream, 20))
        seconds = samples[-1]["time"] - samples[0]["time"]
        assert len(tools.runs("amd-smi")) <= 4 + seconds / 0.4
        assert max(sample["devices"][0]["age_s"] for sample in samples) > 0.1
        tools.install("amd-smi", "exit 1")
        sample = until(stream, lambda s: s["devices"][0]["source"] == "rocm-smi")
        assert codes(sample) == ["tool-failed"]
        tools.install("rocm-smi", "exit 1")
        until(stream, lambda s: statuses(s) == ["stale"] and codes(s).count("tool-failed") == 2)


def test_amds_tools_are_not_run_while_a_card_sleeps(simulate, tools):
    simulate(amd=2).amd[0].sleep()
    tools.install("rocm-smi", ROCM_SMI)
    force(amd="rocm-smi")
    sample = read_once()
    assert (statuses(sample), codes(sample), tools.runs("rocm-smi")) == (
        ["asleep", "stale"],
        ["would-wake"],
        [],
    )


@pytest.mark.parametrize("other_cards", [0, 1])
def test_a_tool_that_no_card_calls_for_gives_way_to_another_makes_cards(
    simulate, tools, monkeypatch, other_cards
):
    simulate(nvidia=other_cards)
    tools.install("amd-smi", "exit 0")
    tools.install("rocm-smi", ROCM_SMI)
    naps = []
    monkeypatch.setattr("accelmon.telemetry.sampling.vendors.time", Mock(wraps=time, sleep=naps.append))
    vendor = Vendor("amd", None, 0.1, {}, lambda key: None, long_shots_at=time.monotonic() + 60)
    vendor.tend(time.monotonic())
    vendor.wait(30)
    assert (len(vendor.slots), any(naps)) == (1, bool(other_cards))
