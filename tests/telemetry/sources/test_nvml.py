import json
import os
import shutil
import subprocess
import sys
from itertools import islice

import psutil
import pytest

from accelmon.metering.rules import Pids, company, holder
from accelmon.telemetry.sampler import Sampler, read_once
from accelmon.telemetry.sources.pace import LoadPace
from tests.rigs.nvml import ENERGY_CALL_S, GIB, NO_SUCH_FUNCTION, Holder
from tests.rigs.processes import spawn  # noqa: F401
from tests.rigs.watching import by_id, codes, pick, statuses, until

pytestmark = pytest.mark.usefixtures("tools")


def test_every_reading(simulate):
    card = simulate(nvidia=1).nvidia[0]
    card.constant(50)
    card.set(throttle=["idle", "power-cap", "thermal"], power_limit_w=250, pcie_generation=3, pcie_width=8)
    card.set(corrected_errors=5, uncorrected_errors=1)
    expected = {
        "name": "Simulated RTX 24G", "uuid": card.uuid, "pci": card.pci, "source": "nvml",
        "driver": "580.65.06",
        "utilization_percent": 50, "memory_used_bytes": 3 * GIB, "memory_total_bytes": 24 * GIB,
        "temperature_c": 61, "power_w": 165, "power_limit_w": 250, "default_power_limit_w": 320,
        "clock_mhz": 1860, "max_clock_mhz": 2100, "fan_percent": 45, "throttle": ["power-cap", "thermal"],
        "pcie": {"generation": 3, "width": 8, "max_generation": 4, "max_width": 16},
        "corrected_errors": 5, "uncorrected_errors": 1, "slices": None, "processes": [],
    }  # fmt: skip
    assert pick(read_once()["devices"][0], expected) == expected


@pytest.mark.slow
def test_power_is_instant_and_the_counter_is_the_true_energy(simulate):
    card = simulate(nvidia=1).nvidia[0]
    card.triangle(1)  # so the mean over a second is always 165 W
    with Sampler(0.05, complete=True) as stream:
        readings = [(sample["time"], sample["devices"][0]) for sample in islice(stream, 14)]
    assert all(
        row["power_w"] == pytest.approx(30 + 2.7 * row["utilization_percent"], abs=60) for _, row in readings
    )
    offsets = sorted(row["energy_counter_j"] - card.energy_j(readings[0][0], time) for time, row in readings)
    assert offsets[-4] - offsets[3] < 2  # of about 100 J


@pytest.mark.slow
def test_a_reader_that_sums_up_no_energy_is_spared_the_dear_counter(simulate):
    simulate(nvidia=1).nvidia[0].set(energy_call_s=ENERGY_CALL_S)
    with Sampler(0.05, complete=True, thrifty=True) as stream:
        rows = [sample["devices"][0] for sample in islice(stream, 14)]
    counters = {row["energy_counter_j"] for row in rows}
    assert None not in counters and len(counters) < len({row["power_w"] for row in rows}) / 2


def test_what_a_card_cannot_say_is_null_and_the_rest_stands(simulate):
    old, partial, garbled, misnamed, gb10, sliced, forbidden = cards = simulate(nvidia=7).nvidia
    for card in cards:
        card.set(low=50, high=50, idle_w=165, full_w=165, throttle=["thermal"])
    old.refuse("memory_v2", "temperature_v", "event_reasons", error=NO_SUCH_FUNCTION)
    old.refuse("instant_power")
    partial.refuse("energy", "fan", "ecc", "pcie", "processes", "power", "instant_power")
    garbled.set(fault="sentinels")
    misnamed.set(name=b"\xf8\x95\x9d RTX")
    gb10.gb10()
    sliced.set(slices=2, processes=[Holder(os.getpid())])
    forbidden.set(fault="forbidden")
    sample = read_once()
    rows = by_id(sample)
    unknown = ["energy_counter_j", "fan_percent", "corrected_errors", "power_w"]
    garbage = [*unknown, "utilization_percent", "memory_used_bytes", "temperature_c", "clock_mhz", "throttle"]
    expected = {
        old: {"memory_used_bytes": 3.5 * GIB, "temperature_c": 61, "throttle": ["thermal"], "power_w": 165},
        partial: dict.fromkeys([*unknown, "pcie", "processes"]) | {"utilization_percent": 50},
        garbled: dict.fromkeys([*garbage, "power_limit_w"]) | {"name": "Simulated RTX 24G", "status": "ok"},
        misnamed: {"name": None, "uuid": misnamed.uuid, "utilization_percent": 50},
        gb10: {
            "memory_shared": True,
            "memory_total_bytes": psutil.virtual_memory().total,
            "power_limit_w": None,
        },
        sliced: {"utilization_percent": None, "power_w": 165},
    }
    for card, values in expected.items():
        assert pick(rows[card.id], values) == values, card.id
    assert [part["memory_total_bytes"] for part in rows[sliced.id]["slices"]] == [12 * GIB] * 2
    assert [(p["pid"], p["utilization_percent"]) for p in rows[sliced.id]["processes"]] == [
        (os.getpid(), None)
    ]
    assert forbidden.id not in rows
    assert codes(sample) == ["no-permission"]


def test_a_sleeping_card_is_not_woken(simulate):
    machine = simulate(nvidia=2)
    sleeper = machine.nvidia_on_bus[0]
    sleeper.sleep()
    with Sampler(0.05) as stream:
        until(stream, lambda sample: statuses(sample) == ["asleep", "ok"])
        assert (machine.nvidia[0].calls, machine.driver.woke_every_card) == (0, False)
        sleeper.sleep(False)
        sample = until(stream, lambda sample: statuses(sample) == ["ok", "ok"])
    assert [device["uuid"] for device in sample["devices"]] == [card.uuid for card in machine.nvidia]


@pytest.mark.parametrize(("memory", "kind"), [(GIB // 4, "graphics"), (4 * GIB, "compute")])
def test_a_browser_that_draws_and_computes_does_not_hold_the_card(simulate, memory, kind):
    both = [Holder(os.getpid(), memory), Holder(os.getpid(), memory, graphics=True)]
    simulate(nvidia=1).nvidia[0].set(processes=both)
    assert [process["kind"] for process in read_once()["devices"][0]["processes"]] == [kind]


def test_nvitop_reads_the_same_from_the_rig(simulate):
    pytest.importorskip("nvitop", reason="nvitop is not installed")
    card = simulate(nvidia=2).nvidia[1]
    card.set(low=40, high=40, idle_w=140, full_w=140, processes=[Holder(os.getpid())], uncorrected_errors=2)
    script = """if True:
        import json, nvitop
        card = nvitop.Device(1)
        print(json.dumps({
            "name": card.name(), "uuid": card.uuid(), "utilization_percent": card.gpu_utilization(),
            "memory_used_bytes": card.memory_used(), "memory_total_bytes": card.memory_total(),
            "temperature_c": card.temperature(), "power_w": card.power_usage() / 1000,
            "power_limit_w": card.power_limit() / 1000, "clock_mhz": card.graphics_clock(),
            "fan_percent": card.fan_speed(),
            "uncorrected_errors": card.total_volatile_uncorrected_ecc_errors(),
            "processes": [[p.pid, p.gpu_memory(), p.gpu_sm_utilization()] for p in card.processes().values()],
        }))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True)
    assert "ERROR" not in done.stderr
    theirs, ours = json.loads(done.stdout), read_once()["devices"][1]
    ours["processes"] = [[p["pid"], p["memory_bytes"], p["utilization_percent"]] for p in ours["processes"]]
    assert pick(ours, theirs) == theirs


@pytest.mark.parametrize("old_driver", [False, True])
def test_without_nvidia_ml_pys_private_function_the_readings_are_the_same(simulate, old_driver):
    card = simulate(nvidia=1).nvidia[0]
    card.set(low=50, high=50, idle_w=165, full_w=165, throttle=["thermal"])
    if old_driver:
        card.refuse("memory_v2", "event_reasons", "instant_power", "clock", "utilization")
    script = """if True:
        import json, types, pynvml
        from accelmon.telemetry.sources import nvml, nvml_gauges
        public = {name: value for name, value in vars(pynvml).items() if not name.startswith("_")}
        for module in (pynvml, types.SimpleNamespace(**public)):
            nvml_gauges.pynvml = module
            print(json.dumps(nvml.open_nvml(0.1)[0].read()[0]))
    """
    quick, public = map(json.loads, subprocess.check_output([sys.executable, "-c", script]).splitlines())
    assert public.pop("energy_counter_j") >= quick.pop("energy_counter_j") > 0
    assert public == quick and (public["power_w"], public["throttle"]) == (165, ["thermal"])
    assert public["utilization_percent"] == (None if old_driver else 50)


def test_each_sensors_lag_is_the_drivers_word_or_the_worst(simulate):
    _, slow, silent = simulate(nvidia=3).nvidia
    slow.set(load_refresh_s=0.5)
    silent.constant(100)
    silent.refuse("history", "instant_power")
    lags = [(row["load_lag_s"], row["power_lag_s"]) for row in read_once()["devices"]]
    assert lags == [(0.4, 0.2), (1, 0.2), (2, 1.1)]


@pytest.mark.parametrize("period_s", [1 / 6, 0.2, 0.5, 1])
@pytest.mark.parametrize("poll_s", [0.02, 0.1, 0.2])
def test_the_loads_lag_is_learnt_from_its_changes_and_never_too_low(period_s, poll_s):
    pace = LoadPace()
    for now in (0.013 + step * poll_s for step in range(round(3 / poll_s))):
        pace.take_reading(now, now // period_s)
        assert pace.lag_s >= round(2 * period_s, 2)
    assert pace.lag_s <= 2 * (period_s + 2 * poll_s)


def test_a_power_that_the_card_cannot_draw_is_null_and_says_why(simulate):
    simulate(nvidia=1).nvidia[0].set(power_error_w=560, power_limit_w=80, default_power_limit_w=80)
    sample = read_once()
    assert (sample["devices"][0]["power_w"], codes(sample)) == (None, ["false-power"])


def test_only_the_mig_slice_that_is_in_use_is_taken(simulate):
    simulate(nvidia=1).nvidia[0].set(slices=2, processes=[Holder(os.getpid(), slice=1)])
    sample = read_once()
    uuids = [part["uuid"] for part in sample["devices"][0]["slices"]]
    assert [holder("nvidia:0", sample, uuid) for uuid in [*uuids, None]] == ["free", "yours", "unknown"]


def test_the_mps_server_holds_no_card_but_its_busy_client_is_a_rival(simulate, spawn, tmp_path):  # noqa: F811
    server = spawn(shutil.copy(shutil.which("sleep"), tmp_path / "nvidia-cuda-mps-server"), 600)
    alone, shared = simulate(nvidia=2).nvidia
    alone.set(low=0, high=0, processes=[Holder(server.pid, load=0)])
    shared.set(processes=[Holder(server.pid, load=90), Holder(os.getpid(), load=0, mps=True)])
    sample = read_once()
    assert holder("nvidia:0", sample) == "free"
    assert [rival["pid"] for rival in company(sample["devices"][1], Pids([1])).rivals] == [os.getpid()]


@pytest.mark.parametrize(("its_pipe_is_here", "state"), [(True, "free"), (False, "in use")])
def test_in_a_container_the_mps_server_is_known_by_its_size(
    simulate, tmp_path, monkeypatch, its_pipe_is_here, state
):
    simulate(nvidia=1).nvidia[0].set(low=0, high=0, processes=[Holder(5_000_001, 30 * 2**20)])
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    if its_pipe_is_here:
        (tmp_path / "control").touch()
    assert holder("nvidia:0", read_once()) == state
