"""Simulated GPUs for the real OpenCL loader and PyOpenCL to list. They compute nothing."""

import re
import struct
from pathlib import Path

from tests.rigs.building import built
from tests.rigs.nvml import COMPILER
from tests.rigs.sysfs import GIB, write


def _text(text):
    return text.encode() + b"\0"


def intel_gpu(name, pci, integrated=False):
    """Answers by the number of each query in cl.h. As on Intel's driver, only one of them has the address."""
    return {
        0x1000: struct.pack("Q", 4),  # a GPU
        0x101F: struct.pack("Q", 16 * GIB),
        0x102B: _text(name),
        0x102C: _text("Intel(R) Corporation"),
        0x1030: _text("cl_khr_fp16 cl_khr_pci_bus_info"),
        0x1031: b"",  # its platform, which the driver fills in
        0x1035: struct.pack("I", integrated),
        0x410F: struct.pack("4I", *(int(part, 16) for part in re.split("[:.]", pci))),
    }


def install(folder, gpus):
    """The variables under which a process finds these GPUs in place of the system's."""
    library = built("libsimulated-opencl.so", COMPILER, [Path(__file__).with_name("opencl.c")])
    platform = {0x901: "OpenCL 3.0", 0x902: "Simulated", 0x903: "Intel", 0x904: "cl_khr_icd", 0x920: "SIM"}
    write(folder, {f"platform/{query:x}": _text(answer) for query, answer in platform.items()})
    for index, gpu in enumerate(gpus):
        write(folder, {f"{index}/{query:x}": answer for query, answer in gpu.items()})
    write(folder, {"vendors/simulated.icd": library})
    return {"RIG_OPENCL": str(folder), "OCL_ICD_VENDORS": str(Path(folder, "vendors"))}
