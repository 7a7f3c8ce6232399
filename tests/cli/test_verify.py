"""`doctor --verify` from end to end."""

import getpass
import json
import os
import socket
import sys

import pytest

from tests.rigs.nvml import Holder
from tests.rigs.sysfs import ROCM_SMI, can_mount, over_sys, write

pytestmark = pytest.mark.slow


def verdicts(records):
    return {(record["device"], record["subject"]): record["verdict"] for record in records}


@pytest.fixture
def no_torch(tmp_path, monkeypatch):
    write(tmp_path, {"shadow/torch.py": "raise ModuleNotFoundError(name='torch')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "shadow"), prepend=os.pathsep)


def test_a_card_that_computes_with_a_planted_wrong_power(accelmon, simulate, tools, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    faulty, taken = simulate(nvidia=2, computing=True).nvidia
    faulty.set(power_error_w=90, speed=0.1)  # few launches, so that a busy host keeps it fed
    taken.set(processes=[Holder(os.getpid())])
    tools.install_nvidia_smi()
    records = accelmon(
        "doctor", "--verify", "--json", "-o", tmp_path / "v.json", status=1, timeout=200
    ).records
    found = verdicts(records)
    assert found.pop(("nvidia:1", "everything")) == "skipped"
    found = {subject: verdict for (_, subject), verdict in found.items()}
    assert [found.pop(subject) for subject in ("power, idle", "power, loaded", "energy counter")] == [
        "differ"
    ] * 3
    assert set(found.values()) == {"agree"}, records
    assert found.keys() >= {"load, loaded", "load refresh", "matmul rate", "matmul", "burn", "transformer"}

    saved = (tmp_path / "v.json").read_text(encoding="utf-8")
    assert json.loads(saved)["comparisons"] == records
    assert "Simulated RTX 24G, UUID, " in saved  # nvidia-smi's own output
    private = [faulty.uuid[4:], f'"{socket.gethostname()}"', f'"{getpass.getuser()}"', "pytest -", "boot.py"]
    assert [text for text in private if text in saved] == []


@pytest.mark.skipif(not ROCM_SMI, reason="needs rocm-smi")
def test_beside_the_real_rocm_smi_a_wrong_reading_is_caught(simulate, no_torch, tmp_path):
    machine = simulate(amd=2)
    if not can_mount():
        pytest.skip("needs root and unshare, to mount over /sys")
    root = f"ACCELMON_ROOT={machine.root.path}"  # for its /dev/dri
    command = ["env", root, sys.executable, "-m", "accelmon", "doctor", "--verify"]
    sound = over_sys(*command, "-o", tmp_path / "v.json")
    assert (sound.returncode, "14 agree, 0 differ" in sound.stdout) == (0, True), sound.stdout + sound.stderr
    saved = (tmp_path / "v.json").read_text(encoding="utf-8")
    unique = (machine.amd[0].folder / "unique_id").read_text().strip()
    assert "GPU use (%)" in saved and unique not in saved

    write(
        machine.amd[1].hwmon, {"power1_input": 9_000_000}
    )  # which we prefer, and this rocm-smi does not read
    planted = over_sys(*command)
    assert planted.returncode == 1
    assert [line for line in planted.stdout.splitlines() if "Differs" in line] == [
        "Differs: amd:1 power, idle."
    ]


def test_with_no_gpu_nothing_is_claimed_and_the_file_still_says_why(accelmon, simulate, tools, no_torch):
    simulate()
    saved = json.loads(accelmon("doctor", "--verify", "-o", "-", status=1).stdout)
    assert saved["comparisons"] == [] and saved["sample"]["problems"][0]["code"] == "no-gpu"


def test_a_bad_output_is_refused_at_once(accelmon, tmp_path):
    assert "Add --verify" in accelmon("doctor", "-o", tmp_path / "v.json", status=2).stderr
    assert "Cannot write" in accelmon("doctor", "--verify", "-o", tmp_path / "no" / "v.json", status=2).stderr


def test_a_lost_card_differs_and_a_broken_tool_is_owned_up_to(accelmon, simulate, tools, no_torch):
    simulate(nvidia=2).nvidia[1].set(fault="lost")
    tools.install("nvidia-smi", "exit 9")
    printed = " ".join(accelmon("doctor", "--verify", status=1).stdout.split())
    assert "Differs: nvidia:1 status." in printed and "No reading could be held against" in printed
