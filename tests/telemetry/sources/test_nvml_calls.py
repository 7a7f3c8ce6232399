import struct
from ctypes import sizeof

import pynvml
import pytest

from accelmon.telemetry.sources.nvml_calls import Calls

HELD = [(4001, 2**30), (4002, 2**31), (4003, 2**20)]


def as_read(layout):
    """What nvidia-ml-py makes of a list that the driver wrote in this layout."""
    written = b"".join(struct.pack(layout, pid, used, 2**32 - 1, 2**32 - 1) for pid, used in HELD)
    entry = pynvml.c_nvmlProcessInfo_v2_t
    return [entry.from_buffer_copy(written, place * sizeof(entry)) for place in range(len(HELD))]


@pytest.mark.parametrize("has_version_2", [True, False])
def test_the_longer_process_entries_of_early_535_drivers_are_not_believed(monkeypatch, has_version_2):
    name = "nvmlDeviceGetComputeRunningProcesses"
    monkeypatch.setattr(pynvml, f"{name}_v3", lambda _: as_read("IQII8x"))
    monkeypatch.delattr(pynvml, f"{name}_v2", raising=False)
    if has_version_2:
        monkeypatch.setattr(pynvml, f"{name}_v2", lambda _: as_read("IQII"), raising=False)
    found = Calls(None).running("Compute")
    assert (found and [(one.pid, one.usedGpuMemory) for one in found]) == (HELD if has_version_2 else None)
