"""What each back end makes of a device. The GPUs here are stand-ins for what the libraries report."""

import warnings
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import UUID

import pytest

from accelmon.worker import backends
from accelmon.workloads.bench import OutOfMemory
from tests.worker.driver import bench_on, connection, run_here

torch = pytest.importorskip("torch")
on_torch = backends.load("torch")


@pytest.fixture
def two_cards(monkeypatch):
    cards = [
        SimpleNamespace(
            name=name,
            major=major,
            total_memory=2**33,
            uuid=UUID(bytes=b"0123456789abcde%d" % index),
            pci_domain_id=0,
            pci_bus_id=0x41 + index,
            pci_device_id=0,
            is_integrated=0,
            multi_processor_count=28,
            clock_rate=1_777_000,
            memory_clock_rate=7_501_000,
            memory_bus_width=192,
            L2_cache_size=3 * 2**20,
        )
        for index, (name, major) in enumerate([("T4", 7), ("RTX 3060", 8)])
    ]
    cuda = Mock(spec=torch.cuda)
    cuda.device_count.return_value = 2
    cuda.get_device_properties = lambda device: cards[getattr(device, "index", device)]
    cuda.mem_get_info.return_value = (2**30, 2**33)
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    return cuda


def test_nvidia_cards_are_named_as_nvml_names_them(two_cards):
    old, new, cpu = on_torch.survey()["devices"]
    assert (new["id"], new["vendor"], new["pci"], cpu["id"]) == ("cuda:1", "nvidia", "0000:42:00.0", "cpu")
    assert new["uuid"] == "GPU-30313233-3435-3637-3839-616263646531"
    assert set(new["precisions"]) - set(old["precisions"]) == {"tf32", "bf16"}


def test_rocm_cards_are_named_as_amdgpu_names_them(two_cards, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    survey = on_torch.survey()
    assert survey["state"]["build"] == "rocm"
    assert (survey["devices"][1]["vendor"], survey["devices"][1]["uuid"]) == ("amd", "0123456789abcde1")


def test_the_named_card_is_waited_for_and_asked_for_its_memory(two_cards):
    opened = on_torch.connect("cuda:1")
    opened.wait()
    two_cards.synchronize.assert_called_once_with(torch.device("cuda:1"))
    assert opened.hardware.memory_bytes_per_s == pytest.approx(360e9, rel=0.001)
    with pytest.raises(OutOfMemory, match=r"2\.00 GiB of device memory.*1\.00 GiB is free"):
        bench_on(opened).need(2**31)
    bench_on(opened, host_free_bytes=1000).need(2**29)  # the card's memory is not the host's


def test_a_cudnn_that_does_not_suit_leaves_the_card_usable(two_cards, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "version", Mock(side_effect=RuntimeError("incompatibility")))
    assert set(on_torch.connect("cuda:0").versions) == {"torch", "cuda"}


def test_an_integrated_gpu_has_no_bound_from_its_memory_clock(two_cards):
    two_cards.get_device_properties(0).is_integrated = 1
    assert on_torch.connect("cuda:0").hardware.memory_bytes_per_s == 0


def test_a_card_that_torch_was_not_built_for_is_unsupported(two_cards, monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(
        "accelmon.workloads.operations.on_torch.TorchOperations.empty", Mock(side_effect=error)
    )
    outcome = run_here(on_torch.connect("cuda:0"), "vector-add", n=8)
    assert outcome["status"] == "unsupported" and "has no code for the T4" in outcome["message"]


def test_an_fp16_fft_that_would_overflow_is_unsupported_and_not_wrong(two_cards):
    outcome = run_here(on_torch.connect("cuda:0"), "fft", n=2**30, precision="fp16")
    assert outcome["status"] == "unsupported" and f"n={2**28}" in outcome["message"]


def test_a_driver_too_old_for_torch_is_the_stated_problem(two_cards):
    two_cards.is_available = lambda: warnings.warn("The NVIDIA driver is too old", stacklevel=1)
    survey = on_torch.survey()
    assert [device["id"] for device in survey["devices"]] == ["cpu"]
    assert "driver is too old" in survey["state"]["problem"]


def test_mps_has_no_fp64():
    outcome = run_here(
        on_torch.MpsConnection(on_torch._gpu("mps", "apple", "M2", None, ["fp32"])),
        "matmul",
        precision="fp64",
    )
    assert (outcome["status"], outcome["message"]) == ("unsupported", "mps has no fp64. It has fp32.")


@pytest.mark.skipif(torch.__version__ < "2.9", reason="older releases have other flags")
def test_fp32_means_fp32():
    operations = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    for precision, mode in (("tf32", "tf32"), ("fp32", "ieee")):
        connection("cpu").begin_case(precision)
        assert [operation.fp32_precision for operation in operations] == [mode] * 3


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_an_allocation_that_fails_unforeseen_is_out_of_memory(device, monkeypatch):
    monkeypatch.setattr(
        "accelmon.workloads.operations.base.Operations.random", lambda self, *_, **__: self.empty(2**55)
    )
    assert run_here(device, "vector-add", n=8)["status"] == "out-of-memory"


def test_opencl_gpus_come_first_once_each_with_their_pci_addresses(monkeypatch):
    cl = pytest.importorskip("pyopencl")

    def device(vendor, kind, version="OpenCL 3.0", extensions="", **more):
        platform = SimpleNamespace(version=version)
        facts = {"name": version, "global_mem_size": 1, "extensions": extensions, "platform": platform}
        return SimpleNamespace(vendor=vendor, type=kind, **facts, **more)

    gpu, cpu, place = cl.device_type.GPU, cl.device_type.CPU, SimpleNamespace(bus=-61, device=0, function=0)
    devices = [
        device("AuthenticAMD", cpu, "OpenCL 3.0 PoCL 3.0-rc2"),
        device("AuthenticAMD", cpu, "OpenCL 3.0 PoCL 6.0"),
        device(
            "NVIDIA Corporation",
            gpu,
            extensions="cl_nv_device_attribute_query",
            pci_bus_id_nv=1,
            pci_slot_id_nv=6,
        ),
        device(
            "Advanced Micro Devices, Inc.",
            gpu,
            extensions="cl_amd_device_attribute_query",
            topology_amd=place,
        ),
    ]
    platform = SimpleNamespace(version="OpenCL 3.0", get_devices=lambda: devices)
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform, platform])  # as on a rented H200
    found = backends.load("opencl").survey()["devices"]
    assert [(one["vendor"], one["pci"]) for one in found[:2]] == [
        ("nvidia", "0000:01:06.0"),
        ("amd", "0000:c3:00.0"),
    ]
    assert [(one["vendor"], one["name"][11:]) for one in found[2:]] == [
        (None, "PoCL 6.0"),
        (None, "PoCL 3.0-rc2"),
    ]
    devices.clear()
    assert "No OpenCL driver" in backends.load("opencl").survey()["state"]["problem"]
