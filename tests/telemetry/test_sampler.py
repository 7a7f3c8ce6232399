"""The sampler process, and each fault that a driver can have."""

import os
import signal
import subprocess
import sys
import threading
import time
from itertools import islice, pairwise
from statistics import median

import psutil
import pytest

from accelmon.common.processes import start_time
from accelmon.telemetry import sampler as sampler_module
from accelmon.telemetry.sampler import Sampler, read_once
from accelmon.telemetry.sampling import child as child_module
from tests.rigs.nvml import CALLS, DRIVER_NOT_LOADED, MISMATCH, UNKNOWN_ERROR
from tests.rigs.processes import eventually
from tests.rigs.sysfs import PciCard
from tests.rigs.watching import by_id, codes, force, samples_until, statuses, until

pytestmark = pytest.mark.usefixtures("tools")


def all_ok(count):
    return lambda sample: statuses(sample) == ["ok"] * count


def assert_live(stream, *ids):
    """Those devices are read afresh at the full rate. Medians, as a loaded machine delays a few."""
    samples = list(islice(stream, 9))
    assert median(b["time"] - a["time"] for a, b in pairwise(samples)) < 0.075
    for id in ids:
        assert {by_id(sample)[id]["status"] for sample in samples} == {"ok"}
        assert median(by_id(sample)[id]["age_s"] for sample in samples) == 0


@pytest.mark.slow
def test_vendors_come_side_by_side_and_time_is_when_values_were_read(simulate):
    machine = simulate(nvidia=2, amd=1)
    with Sampler(0.05, complete=True) as stream:
        samples = list(islice(stream, 11))
    assert list(by_id(samples[0])) == ["nvidia:0", "nvidia:1", "amd:0"]
    assert samples[0]["cpu"]["utilization_percent"] is not None
    assert samples[0]["problems"] == []
    card = machine.nvidia[1]
    errors = [abs(by_id(s)[card.id]["utilization_percent"] - card.load_at(s["time"])) for s in samples]
    assert median(errors) < 1  # the load moves by 1 in 30 ms


def test_a_short_burst_is_seen(simulate):
    card = simulate(nvidia=8).nvidia[7]
    card.constant(0)
    with Sampler(0.1) as stream:
        until(stream, all_ok(8))
        card.bursts(0.2, 1)
        assert until(stream, lambda sample: by_id(sample)[card.id]["utilization_percent"] == 100)


def test_eighty_cards_are_in_order(simulate):
    simulate(nvidia=80)
    sample = read_once()
    assert list(by_id(sample)) == [f"nvidia:{index}" for index in range(80)]
    assert all_ok(80)(sample)


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_lost_card_keeps_its_row_and_comes_back(simulate, vendor):
    machine = simulate(**{vendor: 3})
    first, _, last = getattr(machine, vendor)

    def lose(card, gone):
        card.set(fault="lost" if gone else None) if vendor == "nvidia" else card.fall_off_the_bus(gone)

    lose(first, True)
    with Sampler(0.05) as stream:
        assert (
            until(stream, lambda s: statuses(s) == ["lost", "ok", "ok"])["problems"][0]["device"] == first.id
        )
        lose(last, True)
        sample = until(stream, lambda s: statuses(s) == ["lost", "ok", "lost"])
        row = by_id(sample)[last.id]
        assert (row["pci"], row["utilization_percent"], row["memory_used_bytes"]) == (last.pci, None, None)
        assert codes(sample) == ["device-lost"] * 2
        assert_live(stream, f"{vendor}:1")
        lose(first, False)
        lose(last, False)
        assert until(stream, all_ok(3))["problems"] == []


def test_a_card_that_only_says_unknown_error_is_lost_and_named_from_the_bus(simulate):
    machine = simulate(nvidia=2)
    machine.nvidia[0].refuse(*CALLS, error=UNKNOWN_ERROR)
    machine.nvidia[1].refuse(*CALLS[1:], error=UNKNOWN_ERROR)
    sample = read_once()
    assert [(d["status"], d["pci"]) for d in sample["devices"]] == [("lost", c.pci) for c in machine.nvidia]


@pytest.mark.slow
def test_a_call_that_never_returns_makes_one_card_stale_and_piles_nothing_up(simulate):
    card = simulate(nvidia=3, amd=1).nvidia[1]
    with Sampler(0.05) as stream:
        until(stream, all_ok(4))
        card.set(fault="hang")
        sample = until(stream, lambda s: statuses(s) == ["ok", "stale", "ok", "ok"])
        row = by_id(sample)[card.id]
        assert 1 < row["age_s"] < 3
        assert (row["uuid"], row["utilization_percent"], row["power_w"]) == (card.uuid, None, None)
        assert codes(sample) == ["not-answering"]
        calls, child = card.calls, psutil.Process(stream.pid)
        assert_live(stream, "nvidia:0", "nvidia:2", "amd:0")
        assert (card.calls, child.children()) == (calls, [])
        card.set(fault=None)
        until(stream, all_ok(4))
        card.set(fault="hang")
        until(stream, lambda s: by_id(s)[card.id]["age_s"] > 0.1)
    eventually(lambda: start_time(child.pid) is None)


@pytest.mark.slow
def test_one_reading_comes_although_a_card_hangs_from_the_start(simulate):
    simulate(nvidia=3).nvidia[0].set(fault="hang")
    sample = read_once()
    assert statuses(sample) == ["stale", "ok", "ok"]
    assert sample["devices"][0]["age_s"] < 3


@pytest.mark.slow
def test_slow_cards_do_not_slow_the_others(simulate):
    machine = simulate(nvidia=4)
    for card in machine.nvidia[:3]:
        card.set(fault="slow")
    with Sampler(0.05) as stream:
        until(stream, all_ok(4))
        assert_live(stream, "nvidia:3")


@pytest.mark.slow
def test_a_driver_that_hangs_as_it_starts_holds_up_no_other_vendor(simulate):
    machine = simulate(nvidia=1, amd=1)
    machine.driver.fail_to_start(fault="hang")
    with Sampler(0.05) as stream:
        assert codes(until(stream, all_ok(1))) == ["starting"]
        machine.driver.fail_to_start()
        assert until(stream, all_ok(2))["problems"] == []


@pytest.mark.slow
def test_a_crash_leaves_a_gap_then_only_the_culprit_waits_for_longer_each_time(simulate):
    card = simulate(nvidia=2, amd=1).nvidia[0]
    with Sampler(0.05) as stream:
        until(stream, all_ok(3))
        card.set(fault="crash")
        gap = until(stream, lambda s: "sampler-crashed" in codes(s))
        assert statuses(gap) == ["stale"] * 3
        assert gap["cpu"]["utilization_percent"] is None
        assert "SIGSEGV" in gap["problems"][0]["message"]
        pids = []

        def fourth_restart(sample):
            pids.append(stream.pid)
            return len(set(pids)) > 4 and statuses(sample) == ["stale", "ok", "ok"]

        sample = until(stream, fourth_restart)
        assert "while reading nvidia:0" in sample["problems"][0]["message"]
        assert sample["devices"][0]["uuid"] == card.uuid
        assert_live(stream, "nvidia:1", "amd:0")
        assert stream.pid == pids[-1]  # by now it rests for seconds
        card.set(fault=None)
        until(stream, all_ok(3))


@pytest.mark.slow
def test_one_reading_comes_although_the_driver_crashes_as_it_starts(simulate):
    simulate(nvidia=1, amd=1).driver.fail_to_start(fault="crash")
    sample = read_once()
    assert (list(by_id(sample)), statuses(sample), codes(sample)) == (["amd:0"], ["ok"], ["sampler-crashed"])


@pytest.mark.slow
def test_a_frozen_sampler_is_replaced(simulate, monkeypatch):
    simulate(nvidia=1)
    with Sampler(0.05) as stream:
        until(stream, all_ok(1))
        os.kill(stream.pid, signal.SIGSTOP)
        with monkeypatch.context() as impatient:
            impatient.setattr(child_module, "_SILENCE_S", 0.2)
            until(stream, lambda s: "sampler-crashed" in codes(s))
        until(stream, all_ok(1))


def test_a_version_mismatch_is_named_with_its_remedy(simulate, tools):
    simulate(nvidia=1).driver.fail_to_start(MISMATCH)
    tools.install_nvidia_smi()
    (problem,) = read_once()["problems"]
    assert problem["code"] == "driver-mismatch"
    assert "reboot" in problem["message"]
    assert "no gpu" not in problem["message"].lower()


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        ("no card", "no NVIDIA, AMD or Intel card"),
        (None, "has no driver"),
        ("nouveau", "held by the nouveau"),
        ("nvidia", "container"),
    ],
)
def test_one_line_says_why_no_gpu_is_shown(simulate, driver, reason):
    machine = simulate()
    machine.driver.fail_to_start(DRIVER_NOT_LOADED)
    if driver != "no card":
        PciCard(machine.root, "0000:10:00.0", "0x10de", "0x2684", driver)
    sample = read_once()
    assert (sample["devices"], codes(sample)) == ([], ["no-gpu"])
    assert reason in sample["problems"][0]["message"]


def test_an_unknown_source_in_the_settings_is_named_and_ignored(simulate):
    simulate(nvidia=1)
    force(nvidia="nvlm")
    sample = read_once()
    assert (statuses(sample), codes(sample)) == (["ok"], ["bad-setting"])
    assert "nvml, nvidia-smi" in sample["problems"][0]["message"]


def test_a_reading_can_be_asked_for_between_the_regular_ones(simulate):
    simulate(nvidia=1)
    with Sampler(3600) as stream:
        until(stream, all_ok(1))
        asked = time.time()
        stream.read_now()
        assert until(stream, all_ok(1))["time"] > asked - 0.001
    stream.read_now()


@pytest.mark.slow
def test_a_stalled_reader_skips_to_the_present(simulate, monkeypatch):
    simulate(nvidia=1)
    monkeypatch.setattr(sampler_module, "_BACKLOG_S", 0.3)
    with Sampler(0.02) as stream:
        until(stream, all_ok(1))
        time.sleep(1)  # the stall
        resumed = time.time()
        assert samples_until(stream, all_ok(1))[0]["time"] > resumed - 0.35


@pytest.mark.parametrize("stuck_in_the_kernel", [False, True])
def test_close_ends_the_iteration_from_another_thread(simulate, monkeypatch, stuck_in_the_kernel):
    simulate()
    stream = Sampler(3600)
    next(iter(stream))
    child = psutil.Process(stream.pid)
    if stuck_in_the_kernel:
        child.suspend()
        monkeypatch.setattr(os, "killpg", lambda *_: None)
    reader = threading.Thread(target=list, args=[stream], daemon=True)
    reader.start()
    stream.close()
    reader.join(10)
    if stuck_in_the_kernel:
        child.kill()
    assert not reader.is_alive()
    eventually(lambda: start_time(stream.pid) is None)


@pytest.mark.slow
@pytest.mark.parametrize("forks", [False, True])
def test_it_and_its_tools_end_with_a_killed_parent(simulate, tools, forks):
    """A fork, as PyTorch's loaders make, keeps the pipes open."""
    simulate(nvidia=1)
    tools.install_nvidia_smi()
    force(nvidia="nvidia-smi")
    script = f"""if True:
        import os, sys
        from accelmon.telemetry.sampler import Sampler
        stream = Sampler(3600, complete=True)
        next(iter(stream))
        if not {forks} or os.fork():
            print(stream.pid, flush=True)
        sys.stdin.read()"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        family = [child, *child.children()]
        assert len(family) > 1
        parent.kill()
        eventually(lambda: not any(start_time(process.pid) for process in family))
