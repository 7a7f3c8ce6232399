import csv
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.rigs.nvml import Holder

pytestmark = pytest.mark.usefixtures("tools")


def test_a_snapshot_shows_devices_processes_and_problems_as_text(accelmon, simulate):
    busy, lost, sliced = simulate(nvidia=3).nvidia
    busy.set(low=50, high=50, name="[/b] RTX\x1b[2J", throttle=["thermal"], processes=[Holder(os.getpid())])
    lost.set(fault="lost")
    for card in (busy, sliced):  # on a busy host, their traffic may not be known in time
        card.refuse("byte_counters", "throughput")
    sliced.set(slices=2)
    lines = [" ".join(line.split()) for line in accelmon("snapshot").stdout.splitlines()]
    figures = "50% 3.00/24.0 GiB 25% 61°C 165/320 W 1860/2100 MHz 45% Gen4 x16"
    assert lines[2] == f"nvidia:0 [/b] RTX?[2J {figures} nvml thermal"
    assert lines[3].startswith("nvidia:1 - - - - - - - - - nvml lost")
    assert lines[5] == "slice MIG 1g.3gb 1.50/12.0 GiB -"
    assert any(line.startswith(str(os.getpid())) and "nvidia:0 1.00 GiB 50%" in line for line in lines)
    assert lines[-1].startswith("nvidia:1 has fallen off the bus")


def test_an_apus_gtt_is_shown_apart_from_its_vram(accelmon):
    sizes = {"VRAM Total": 2**29, "VRAM Total Used": 2**28, "GTT Total": 2**36, "GTT Total Used": 2**34}
    log = json.dumps({"card0": {f"{name} Memory (B)": str(size) for name, size in sizes.items()}})
    row = accelmon("snapshot", "--from", "-", input=log).stdout.splitlines()[1]
    assert "256/512 MiB" in row
    assert row.endswith("GTT 16.0/64.0 GiB")


def test_with_no_gpu_a_snapshot_has_the_cpu_and_the_reason(accelmon, simulate):
    simulate()
    (sample,) = accelmon("snapshot", "--json").records
    assert (sample["schema"], sample["devices"], sample["problems"][0]["code"]) == (1, [], "no-gpu")
    assert 0 <= sample["cpu"]["utilization_percent"] <= 100


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--json"], ["--csv"], []])
def test_what_watch_prints_reads_back(accelmon, simulate, tmp_path, flags):
    card = simulate(nvidia=1, amd=1).nvidia[0]
    card.set(low=50, high=50, name="=SUM(A1), big")
    card.refuse("temperature", "temperature_v")
    output = accelmon("--interval", 0.02, "watch", "--count", 3, *flags).stdout
    assert len(output.splitlines()) == (3 if flags == ["--json"] else 1 + 3 * 3)
    if flags == ["--csv"]:
        row = next(csv.DictReader(output.splitlines()))
        assert (row["name"], row["temperature_c"], row["power_w"]) == ("'=SUM(A1), big", "", "165.0")
    (tmp_path / "log").write_text(output, encoding="utf-8")
    (sample,) = accelmon("snapshot", "--json", "--from", tmp_path / "log").records
    figures = [
        (d["id"], d["utilization_percent"], d["temperature_c"], d["power_w"]) for d in sample["devices"]
    ]
    assert figures == [("nvidia:0", 50, None, 165), ("amd:0", 37, 54, 105)]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["watch", "--json", "--csv"], 2, "not both"),
        (["watch", "--count", "0"], 2, "--count"),
        (["watch", "--interval", "nan"], 2, "--interval"),
        (["snapshot", "--from", "log", "--host", "-x"], 2, "not both"),
        (["--host", "a b", "snapshot"], 2, "not a host name"),
        (["snapshot", "--from", "no-such-log"], 1, "no-such-log"),
    ],
)
def test_bad_usage_is_named(accelmon, arguments, status, said):
    done = accelmon(*arguments, status=status)
    assert (said in done.stderr, done.stdout) == (True, "")


@pytest.mark.parametrize("ending", ["closed pipe", "Ctrl-C"])
def test_watch_ends_quietly(simulate, ending):
    simulate(nvidia=1)
    command = [sys.executable, "-m", "accelmon", "watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        assert json.loads(watch.stdout.readline())["devices"]
        watch.stdout.close() if ending == "closed pipe" else watch.send_signal(signal.SIGINT)
        assert (watch.stderr.read().strip(), watch.wait(30)) == (b"", 1 if ending == "closed pipe" else 130)
