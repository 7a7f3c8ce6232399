import json
import os
import shutil
import sys
import time

import pytest

from accelmon.telemetry import sysfs
from accelmon.telemetry.sampler import read_once
from accelmon.telemetry.sources import amdgpu, drm
from tests.rigs.sysfs import (
    GIB,
    PPT0,
    ROCM_SMI,
    TDC_GFX,
    TEMP_CORE,
    TEMP_GPU,
    TEMP_MEM,
    PciCard,
    can_mount,
    over_sys,
    write,
)
from tests.rigs.watching import force, pick

NO_SUCH_PID = 2**22 + 1


@pytest.fixture(autouse=True)
def _no_earlier_search(monkeypatch):
    monkeypatch.setattr(drm, "_open_files", drm._OpenFiles())


def read_all():
    return [card.read()[0] for card in amdgpu.open_amdgpu(0.1)]


def test_every_reading(simulate):
    machine = simulate(amd=2)
    PciCard(machine.root, "0000:03:00.0", "0x1a03", "0x2000", "ast").add_drm_nodes()  # a management chip
    card = machine.amd[1]
    card.constant(50)
    card.write({"current_link_speed": "2.5 GT/s PCIe", "current_link_width": 4})
    card.write({"ras/umc_err_count": "ue: 1\nce: 7", "ras/gfx_err_count": "ue: 0\nce: 2"})
    expected = {
        "id": "amd:1", "name": "Simulated Radeon 16G", "pci": card.pci, "uuid": "GPU-5eed000000000001",
        "source": "sysfs", "driver": "6.10.5", "utilization_percent": 50, "memory_used_bytes": 3 * GIB,
        "memory_total_bytes": 16 * GIB, "gtt_total_bytes": None, "temperature_c": 55, "power_w": 135,
        "power_limit_w": 255, "clock_mhz": 2105, "max_clock_mhz": 2575, "fan_percent": 40,
        "pcie": {"generation": 1, "width": 4, "max_generation": 4, "max_width": 16},
        "corrected_errors": 9, "uncorrected_errors": 1, "processes": [], "throttle": [],
    }  # fmt: skip
    _, second = read_all()
    assert pick(second, expected) == expected


def test_apus_mi300_and_garbled_files(simulate):
    apu, mi300, garbled = simulate(amd=3).amd
    write(apu.hwmon, {"in1_input": 800, "power1_cap": None})
    write(
        mi300.hwmon,
        {"temp1_label": None, "temp1_input": None, "power1_average": None, "power1_input": 412 * 10**6},
    )
    garbled.write(
        {"gpu_busy_percent": 65535, "mem_info_vram_used": 2**64 - 1, "product_name": b"\xff\xfeRadeon"}
    )
    write(garbled.hwmon, {"temp1_input": 65535000, "power1_average": "nan", "freq1_input": None})
    (garbled.hwmon / "freq1_input").mkdir()  # so that reading it fails, as with EBUSY
    unknown = ["utilization_percent", "memory_used_bytes", "temperature_c", "power_w", "clock_mhz"]
    expected = [
        {
            "memory_used_bytes": 2 * GIB,
            "gtt_used_bytes": GIB // 8,
            "gtt_total_bytes": 32 * GIB,
            "power_limit_w": None,
        },
        {"temperature_c": 66, "power_w": 412, "memory_shared": False},
        dict.fromkeys(unknown) | {"status": "ok", "memory_total_bytes": 16 * GIB},
    ]
    assert [pick(row, values) for row, values in zip(read_all(), expected, strict=True)] == expected


def test_the_link_is_that_of_the_slot_and_not_of_the_cards_own_switch(tmp_path):
    root_port = tmp_path / "0000:00:01.1"
    card = root_port / "0000:01:00.0/0000:02:00.0/0000:03:00.0"
    for folder in (card, card.parent, card.parent.parent):
        write(folder, {"vendor": "0x1002", "current_link_width": 16, "current_link_speed": "16.0 GT/s PCIe"})
    write(root_port, {"vendor": "0x1022"})
    write(card.parent.parent, {"current_link_width": 4, "current_link_speed": "8.0 GT/s PCIe"})
    assert pick(sysfs.pcie_link(sysfs.slot_side(card)), ["generation", "width"]) == {
        "generation": 3,
        "width": 4,
    }


@pytest.mark.parametrize(
    ("slot", "best"),
    [
        ({"max_link_speed": "8.0 GT/s PCIe", "max_link_width": 8}, (3, 8)),
        ({"max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16}, (4, 16)),
        ({"max_link_speed": "Unknown", "max_link_width": 255}, (4, 16)),
        ({"max_link_speed": "2.5 GT/s PCIe", "max_link_width": 1}, (4, 16)),  # a virtual machine's
    ],
)
def test_the_best_link_is_the_lesser_of_card_and_slot(simulate, slot, best):
    (card,) = simulate(amd=1).amd
    card.write({"current_link_speed": "8.0 GT/s PCIe", "current_link_width": 4})
    write(card.folder.parent, slot)
    link = read_all()[0]["pcie"]
    assert (link["max_generation"], link["max_width"]) == best


@pytest.mark.parametrize(
    ("table", "load", "expected"),
    [
        ({"bits": PPT0, "hotspot": 37}, 0, []),
        ({"bits": PPT0, "hotspot": 98}, 100, ["power-cap"]),
        ({"bits": TDC_GFX, "hotspot": 109}, 100, ["power-cap", "thermal"]),
        ({"bits": 0, "hotspot": 0xFFFF}, 100, []),
        ({"bits": TEMP_MEM}, 100, ["thermal"]),
        ({"bits": 2**64 - 1}, 100, None),
        ({"bits": TEMP_GPU, "version": (2, 2)}, 100, ["thermal"]),
        ({"bits": TEMP_CORE, "version": (2, 2)}, 100, []),  # the CPU's
        ({"bits": TEMP_MEM, "version": (1, 5)}, 100, None),
    ],
)
def test_throttle_reasons(simulate, table, load, expected):
    (card,) = simulate(amd=1).amd
    card.constant(load)
    card.throttle(**table)
    assert read_all()[0]["throttle"] == expected


def test_a_table_that_is_cut_short_is_unknown_until_it_is_whole(simulate):
    (card,) = simulate(amd=1).amd
    (probe,) = amdgpu.open_amdgpu(0.1)
    for table in (None, b"x", (card.folder / "gpu_metrics").read_bytes()[:116]):
        card.write({"gpu_metrics": table})
        assert probe.read()[0]["throttle"] is None
    card.throttle(TEMP_MEM)
    assert probe.read()[0]["throttle"] == ["thermal"]


@pytest.mark.parametrize(("microwatts", "watts"), [(12_000, None), (0, None), (3_120_000, 3.12)])
def test_an_apu_does_not_run_on_milliwatts(simulate, microwatts, watts):
    (apu,) = simulate(amd=1).amd
    apu.make_apu()
    write(apu.hwmon, {"power1_average": None, "power1_input": microwatts})
    assert read_all()[0]["power_w"] == watts


def test_a_process_on_an_apu_has_its_gtt_counted(simulate):
    machine = simulate(amd=2)
    apu, discrete = machine.amd
    apu.make_apu()
    probes = amdgpu.open_amdgpu(0.1)
    assert [probe.read()[0]["processes"] for probe in probes] == [[], []]
    for pid in (1, os.getpid()):
        apu.hold(pid, 24 * GIB)
    shutil.rmtree(machine.root.path / "proc/1")  # another user's
    fdinfo = "drm-client-id:\t9\ndrm-memory-vram:\t1 MiB\ndrm-memory-gtt: \t2 MiB\ndrm-resident-gtt:\t2 MiB"
    for card in (apu, discrete):
        machine.root.open_file(os.getppid(), card.number, f"/dev/dri/card{card.number}", fdinfo)
    assert [{p["pid"]: p["memory_bytes"] for p in probe.read()[0]["processes"]} for probe in probes] == [
        {1: None, os.getpid(): 24 * GIB, os.getppid(): 3 * 2**20},
        {os.getppid(): 2**20},
    ]


def test_in_a_crowd_old_processes_take_turns_and_new_ones_do_not(simulate, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr("accelmon.telemetry.sources.base._TURNS_PER_S", 4)
    first, second = simulate(amd=2).amd
    *old, gone, late, new, drawing = range(NO_SUCH_PID, NO_SUCH_PID + 24)
    for pid in (*old, gone):
        first.hold(pid)
    first.hold(late, 0)  # it has started ROCm, and uses no card yet
    probes = amdgpu.open_amdgpu(0.1)

    def listing():
        clock[0] += 0.5
        return [{p["pid"]: p["memory_bytes"] for p in probe.read()[0]["processes"]} for probe in probes]

    def draw(mib):
        fdinfo = f"drm-client-id:\t9\ndrm-memory-vram:\t{mib} MiB"
        first.root.open_file(drawing, 5, "/dev/dri/renderD129", fdinfo)

    assert listing() == [dict.fromkeys([*old, gone], GIB), {}]
    first.release(gone)
    second.add_queue(late)
    for pid in old:
        first.hold(pid, 2 * GIB)
    for size in (1, 2, 3):
        second.hold(new, size * GIB)
        draw(size)
        on_first, on_second = listing()
        assert on_second == {late: 0, new: size * GIB, drawing: size * 2**20}
        assert (sorted(on_first), set(on_first.values())) == (old, {GIB, 2 * GIB})
    assert [listing() for _ in range(9)][-1][0] == dict.fromkeys(old, 2 * GIB)


def test_a_card_that_a_cgroup_denies_us_is_not_said_to_be_empty(simulate):
    theirs, _ = simulate(amd=2).amd
    theirs.hold(1)
    shutil.rmtree(theirs.root.path / "proc/1")
    theirs.deny()
    assert [row["processes"] for row in read_all()] == [None, []]


def test_a_card_is_asked_whether_it_sleeps_only_while_it_may(simulate, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    (card,) = simulate(amd=1).amd
    seen = []
    for step_s, asleep in ((0.1, True), (2, True), (0.1, False), (0.1, True), (0, True)):
        seen.append(sysfs.is_asleep(card.folder))
        card.sleep(asleep)
        clock[0] += step_s
    assert seen == [False, False, True, False, True]


def test_a_sleeping_card_is_not_touched(simulate, monkeypatch):
    machine = simulate(amd=2)
    sleeper = machine.amd[0]
    sleeper.sleep()
    machine.root.open_file(os.getpid(), 900, "/dev/dri/renderD128", "drm-client-id: 1")
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda path, flags: opened.append(str(path)) or real_open(path, flags))
    asleep, awake = read_all()
    assert (asleep["status"], asleep["power_w"], awake["status"]) == ("asleep", None, "ok")
    touched = {path.rpartition("/")[2] for path in opened if sleeper.pci in path or "fdinfo" in path}
    assert touched <= {"control", "runtime_status", "vendor", "device", "revision"}  # the kernel's own copies


@pytest.mark.slow
def test_processes_come_from_kfd_and_from_fdinfo(simulate, tools):
    machine = simulate(amd=2)
    first, second = machine.amd
    first.hold(os.getpid(), 5 * GIB)
    second.hold(os.getpid(), 0)  # it can see this card, and does not use it
    fdinfo = "drm-driver:\tamdgpu\ndrm-client-id:\t9\ndrm-memory-vram:\t2048 KiB\ndrm-resident-vram:\t2 MiB"
    for descriptor in (5, 6):
        machine.root.open_file(os.getppid(), descriptor, "/dev/dri/renderD129", fdinfo)
    rows = [
        [(p["pid"], p["kind"], p["memory_bytes"]) for p in d["processes"]] for d in read_once()["devices"]
    ]
    assert rows == [[(os.getpid(), "compute", 5 * GIB)], [(os.getppid(), "graphics", 2**21)]]


@pytest.mark.slow
@pytest.mark.skipif(not ROCM_SMI, reason="needs rocm-smi")
def test_both_sources_equal_the_real_rocm_smi(simulate):
    machine = simulate(amd=3)

    if not can_mount():
        pytest.skip("needs root and unshare, to mount over /sys")
    machine.amd[2].constant(100)
    shown = (
        "--showuse --showtemp --showpower --showmaxpower --showclocks --showfan --showbus --showmeminfo vram"
    )
    report = json.loads(over_sys(ROCM_SMI, "--json", *shown.split()).stdout)
    names = {
        "utilization_percent": "GPU use (%)",
        "memory_used_bytes": "VRAM Total Used Memory (B)",
        "memory_total_bytes": "VRAM Total Memory (B)",
        "temperature_c": "Temperature (Sensor edge) (C)",
        "power_w": "Average Graphics Package Power (W)",
        "power_limit_w": "Max Graphics Package Power (W)",
        "clock_mhz": "sclk clock speed:",
        "fan_percent": "Fan speed (%)",
    }
    theirs = [
        {"pci": card["PCI Bus"].lower()}
        | {key: float(card[name].strip("(Mhz)")) for key, name in names.items()}
        for card in (report[f"card{index}"] for index in range(3))
    ]
    for source in ("sysfs", "rocm-smi"):
        force(amd=source)
        devices = json.loads(over_sys(sys.executable, "-m", "accelmon", "snapshot", "--json").stdout)[
            "devices"
        ]
        assert [pick(device, theirs[0]) for device in devices] == theirs
        assert {(device["source"], device["name"]) for device in devices} == {
            (source, "Simulated Radeon 16G")
        }
