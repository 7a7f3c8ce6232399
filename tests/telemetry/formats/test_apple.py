import plistlib

import pytest

from accelmon.telemetry.formats.detect import read_devices, read_samples
from accelmon.telemetry.formats.values import FormatError
from tests.telemetry.formats.examples import IOREG_TEXT, POWERMETRICS_PLIST, POWERMETRICS_TEXT, read


@pytest.mark.parametrize(("text", "step_s"), [(POWERMETRICS_TEXT, 0.25), (POWERMETRICS_PLIST, 0.5)])
def test_samples_within_one_second_are_placed_by_their_lengths(text, step_s):
    samples = read(text)
    assert [sample["time"] for sample in samples] == [1741946400, 1741946400 + step_s]
    assert samples[0]["devices"][0]["clock_mhz"] == 1200


def test_a_property_list_is_read_without_waiting_for_the_next():
    def live():
        yield from POWERMETRICS_PLIST.split("\0")[0].splitlines(keepends=True)
        pytest.fail("waited for the next document")

    assert next(read_samples(live()))["devices"][0]["power_w"] == 0.2


def test_powermetrics_of_an_intel_mac():
    (gpu,) = read_devices(
        "*** Sampled system activity (Fri Mar 14 10:00:00 2025 -0600) (500.00ms elapsed) ***\n"
        "Intel energy model derived package power (CPUs+GT+SA): 9.00W\n"
        "GPU 0 name IntelIG\n"
        "GPU 0 C-state residency: 90.00% (1.00%, 89.00%)\n"
        "GPU 0 average active frequency as fraction of nominal (300.00Mhz): 200.00% (600.00Mhz)\n"
        "GPU 0 GPU Busy                     : 8.50%\n"
    )
    assert (gpu["id"], gpu["utilization_percent"], gpu["clock_mhz"], gpu["power_w"]) == (
        "intel:0",
        8.5,
        600,
        None,
    )


def test_a_property_list_of_an_intel_mac():
    document = {"elapsed_ns": 10**9, "GPU": [{"name": "IntelIG", "c_state_ratio": 0.75}]}
    (gpu,) = read_devices(plistlib.dumps(document).decode())
    assert (gpu["id"], gpu["utilization_percent"]) == ("intel:0", 25)


def test_ioreg_of_a_mac_with_a_radeon():
    intel, radeon = read_devices(
        "+-o IntelAccelerator  <class IntelAccelerator, id 0x1>\n"
        '  "PerformanceStatistics" = {"Device Utilization %"=3,"Temperature(C)"=0}\n'
        "+-o AMDRadeonAccelerator  <class AMDRadeonAccelerator, id 0x2>\n"
        '  "PerformanceStatisticsAccum" = {"GPU Activity(%)"=99}\n'
        '  "PerformanceStatistics" = {"GPU Activity(%)"=12,"Total Power(W)"=20,"inUseVidMemoryBytes"=4096}\n'
    )
    assert (intel["id"], intel["utilization_percent"], intel["temperature_c"]) == ("intel:0", 3, None)
    keys = ("id", "utilization_percent", "power_w", "memory_used_bytes", "memory_shared")
    assert [radeon[key] for key in keys] == ["amd:0", 12, 20, 4096, False]


def test_ioreg_cut_at_the_terminals_width_is_named():
    with pytest.raises(FormatError, match="-w 0"):
        read("".join(f"{line[:80]}\n" for line in IOREG_TEXT.splitlines()))
