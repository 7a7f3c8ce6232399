"""A small made-up log in each format. In every one, the last reading of the last device is `LAST`."""
# ruff: noqa: E501

import json
import plistlib
from datetime import datetime

from accelmon.telemetry.formats.detect import read_samples, sections
from accelmon.telemetry.formats.moments import readings_of
from accelmon.telemetry.sample import new_device

MIB = 2**20
LAST = {"utilization_percent": 97, "power_w": 251.5, "temperature_c": 66, "memory_used_bytes": 3000 * MIB}


def read(text):
    return list(read_samples(text.splitlines(keepends=True)))


def readings(text, columns=None):
    """As from a saved log."""
    return list(readings_of(sections(text.splitlines(keepends=True), columns)))


def said(sample):
    return " ".join(problem["message"] for problem in sample["problems"])


def column(samples, key):
    """For each sample, each device's value."""
    return [[device[key] for device in sample["devices"]] for sample in samples]


def doubts(sample):
    return [problem["code"] for problem in sample["problems"]]


NVIDIA_CSV = """\
timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W], temperature.gpu
2025/03/14 10:00:00.100, 0, Card A, 10 %, 100 MiB, 50.25 W, 40
2025/03/14 10:00:00.104, 1, Card B, 20 %, 200 MiB, 60.50 W, 41
2025/03/14 10:00:01.100, 0, Card A, 30 %, 1000 MiB, 150.00 W, 55
2025/03/14 10:00:01.104, 1, Card B, 97 %, 3000 MiB, 251.50 W, 66
"""

NVIDIA_XML = (
    2
    * """\
<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
  <timestamp>Fri Mar  7 10:00:00 2025</timestamp>
  <driver_version>570.1</driver_version>
  <gpu id="00000000:4B:00.0">
    <product_name>Card A</product_name>
    <mig_devices><mig_device>
      <fb_memory_usage><total>900 MiB</total><used>12 MiB</used></fb_memory_usage>
    </mig_device></mig_devices>
    <clocks_event_reasons>
      <clocks_event_reason_gpu_idle>Active</clocks_event_reason_gpu_idle>
      <clocks_event_reason_sw_thermal_slowdown>Active</clocks_event_reason_sw_thermal_slowdown>
    </clocks_event_reasons>
    <fb_memory_usage><total>8000 MiB</total><used>3000 MiB</used></fb_memory_usage>
    <utilization><gpu_util>97 %</gpu_util></utilization>
    <ecc_errors><volatile>
      <sram_correctable>2</sram_correctable><dram_correctable>3</dram_correctable>
      <sram_uncorrectable_parity>N/A</sram_uncorrectable_parity><dram_uncorrectable>1</dram_uncorrectable>
    </volatile></ecc_errors>
    <temperature><gpu_temp>66 C</gpu_temp><gpu_temp_tlimit>20 C</gpu_temp_tlimit></temperature>
    <module_power_readings><instant_power_draw>900.00 W</instant_power_draw></module_power_readings>
    <gpu_power_readings>
      <average_power_draw>100.00 W</average_power_draw><instant_power_draw>251.50 W</instant_power_draw>
    </gpu_power_readings>
    <max_clocks><graphics_clock>2100 MHz</graphics_clock></max_clocks>
    <processes><process_info>
      <pid>77</pid><type>C+G</type><process_name>/opt/R&D/train</process_name><used_memory>N/A</used_memory>
    </process_info></processes>
  </gpu>
</nvidia_smi_log>
"""
)

NVIDIA_QUERY = (
    2
    * """\
==============NVSMI LOG==============

Timestamp                         : Fri Mar 14 10:00:00 2025
Driver Version                    : 570.1
Attached GPUs                     : 1
GPU 00000000:4B:00.0
    Product Name                  : Card A
    MIG Device
        Index                     : 0
        FB Memory Usage
            Total                 : 900 MiB
            Used                  : 12 MiB
    Clocks Event Reasons
        Idle                      : Active
        HW Slowdown               : Not Active
            HW Thermal Slowdown   : Active
    FB Memory Usage
        Total                     : 8000 MiB
        Used                      : 3000 MiB
    BAR1 Memory Usage
        Used                      : 5 MiB
    Utilization
        GPU                       : 97 %
    ECC Errors
        Volatile
            SRAM Correctable      : 2
            DRAM Correctable      : 3
            DRAM Uncorrectable    : 1
        Aggregate
            DRAM Correctable      : 30
    Temperature
        GPU Current Temp          : 66 C
        GPU T.Limit Temp          : 20 C
    GPU Power Readings
        Average Power Draw        : 100.00 W
        Instantaneous Power Draw  : 251.50 W
    Module Power Readings
        Instantaneous Power Draw  : 900.00 W
    Max Clocks
        Graphics                  : 2100 MHz
    Processes
        Process ID                : 77
            Type                  : C+G
            Name                  : /opt/R&D/train
            Used GPU Memory       : Not available in WDDM driver model
"""
)

DMON = """\
#Date       Time        gpu    pwr  gtemp  mtemp     sm    mem     fb
#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %      %     MB
 20250314   10:00:00      0     50     40      -      -      -    100
 20250314   10:00:00      1     60     41      -     20      5    200
 20250314   10:00:01      0    150     55      -      -      -   1000
 20250314   10:00:01      1  251.5     66      -     97     44   3000
"""

NVIDIA_TABLE = (
    2
    * """\
Fri Mar 14 10:00:00 2025
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 470.1        Driver Version: 470.1        CUDA Version: 11.4     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  Card A              On   | 00000000:4B:00.0 Off |                  N/A |
| N/A   66C    P0 251.5W / 300W |   3000MiB /  8000MiB |     97%      Default |
|                               |                      |                  N/A |
+-------------------------------+----------------------+----------------------+
|    0   N/A  N/A        77      C   python                           2900MiB |
"""
)

_ROCM_CARD = {
    "Temperature (Sensor edge) (C)": "66.0",
    "Temperature (Sensor junction) (C)": "80.0",
    "Average Graphics Package Power (W)": "251.5",
    "GPU use (%)": "97",
    "VIS_VRAM Total Used Memory (B)": "1",
    "VRAM Total Used Memory (B)": str(3000 * MIB),
}
ROCM_JSON = (
    2 * f"WARNING: AMD GPU device(s) is/are in a low-power state\n\n{json.dumps({'card0': _ROCM_CARD})}\n"
)
ROCM_CSV = 2 * f"device,{','.join(_ROCM_CARD)}\ncard0,{','.join(_ROCM_CARD.values())}\n\n"
ROCM_LISTING = 2 * "".join(f"GPU[0]\t\t: {name}: {value}\n" for name, value in _ROCM_CARD.items()) + "=====\n"
ROCM_TABLE = (
    2
    * """\
================================ Concise Info ================================
Device  Node  IDs              Temp    Power     Partitions          SCLK     MCLK    Fan  Perf  PwrCap  VRAM%  GPU%
\x1b[3m              (DID,     GUID)  (Edge)  (Socket)  (Mem, Compute, ID)\x1b[0m
==============================================================================
0       2     0x1234,   4321   66.0°C  251.5W    NPS1, SPX, 0        1700Mhz  900Mhz  0%   auto  300.0W  38%    97%
============================= End of ROCm SMI Log ============================
"""
)


def _amount(value, unit):
    return {"value": value, "unit": unit}


AMD_METRIC = {
    "gpu": 2,
    "usage": {"gfx_activity": _amount(97, "%")},
    "power": {"socket_power": _amount(251.5, "W")},
    "temperature": {"edge": "N/A", "hotspot": _amount(66, "C")},
    "mem_usage": {"used_vram": _amount(3000, "MB"), "total_vram": _amount("N/A", "MB")},
}
AMD_JSON = "'CTRL' + 'C' to stop watching output:\n" + "".join(
    json.dumps([{"timestamp": 1741946400 + second, **AMD_METRIC}], indent=4) + "\n" for second in range(2)
)
AMD_CSV = "timestamp,gpu,power_usage,hotspot_temperature,gfx,vram_used\n" + "".join(
    f"{1741946400 + second},0,251.5,66,97,3000\n" for second in range(2)
)
AMD_TABLE = """\
 TIMESTAMP  GPU    POWER   GPU_T   MEM_T   GFX_CLK   GFX%   ENC%      VRAM_USAGE
1741946400    0    100 W   50 °C   40 °C  1278 MHz    3 %    N/A    0.5/  8.0 GB
1741946401    0  251.5 W   66 °C   50 °C  1278 MHz   97 %    N/A    3000/8000 MB
"""
AMD_BOXES = (
    2
    * """\
+------------------------------------------------------------------------------+
| AMD-SMI 26.1.0+abc           amdgpu version: 6.9.9    ROCm version: 7.1.0    |
| BDF                        GPU-Name | Mem-Uti   Temp   UEC       Power-Usage |
| GPU  HIP-ID  OAM-ID  Partition-Mode | GFX-Uti    Fan               Mem-Usage |
|=====================================+========================================|
| 0000:0a:00.0                 0x1234 | N/A        N/A   0             N/A/0 W |
|   0       1     N/A             N/A | N/A        N/A              100/512 MB |
|-------------------------------------+----------------------------------------|
| 0000:4b:00.0                 Card B | 12 %     66 °C   2         251.5/300 W |
|   1       0       3        SPX/NPS1 | 97 %     25.5             3000/8000 MB |
+-------------------------------------+----------------------------------------+
|    1         77  python                 2.0 MB    2.9 GB     2.9 GB  N/A     |
"""
)


def _plist(document):
    return plistlib.dumps(document).decode()


POWERMETRICS_PLIST = "\0".join(
    _plist(
        {
            "elapsed_ns": 500_000_000,
            "timestamp": datetime(2025, 3, 14, 10),
            "gpu": {"freq_hz": 1200.0, "idle_ns": 5, "idle_ratio": 0.03, "gpu_energy": millijoules},
        }
    )
    for millijoules in (100, 125_750)
)
POWERMETRICS_TEXT = "Machine model: Mac99,1\n\n" + "".join(
    f"""*** {kind} system activity (Fri Mar 14 11:00:00 2025 +0100) (250.00ms elapsed) ***

**** Processor usage ****
GPU Power: {milliwatts} mW
Combined Power (CPU + GPU + ANE): 999999 mW

**** GPU usage ****
GPU HW active frequency: 1200 MHz
GPU HW active residency:  97.00% (400 MHz: 1.0% 1200 MHz: 96%)
GPU Power: {milliwatts} mW
"""
    for kind, milliwatts in (("Sampled", 100), ("Sampled", 251_500), ("Summary", 7))
)

_STATISTICS = {
    "In use system memory (driver)": 1,
    "Renderer Utilization %": 7,
    "Device Utilization %": 97,
    "In use system memory": 3000 * MIB,
}
_WRITTEN = ",".join(f'"{name}"={value}' for name, value in _STATISTICS.items())
IOREG_TEXT = (
    2
    * f"""\
+-o AGXAcceleratorG99  <class AGXAcceleratorG99, id 0x100000001, registered>
    {{
      "PerformanceStatistics" = {{{_WRITTEN}}}
      "model" = "Apple M99"
    }}
"""
)
IOREG_PLIST = 2 * _plist(
    [{"IOClass": "AGXAccelerator", "model": "Apple M99", "PerformanceStatistics": _STATISTICS}]
)


def own_sample(time, host="box", **readings):
    device = new_device("nvidia:0", "nvml", name="Card A", **readings)
    return {"schema": 1, "time": time, "host": host, "cpu": None, "devices": [device], "problems": []}


def own_log(samples):
    return "".join(json.dumps(sample) + "\n" for sample in samples)


OWN_JSON = own_log(own_sample(1741946400.0 + second, **LAST) for second in range(2))

OWN_CSV = """\
time,host,id,name,status,utilization_percent,memory_used_bytes,temperature_c,power_w,throttle
2025-03-14T10:00:00.000+00:00,box,nvidia:0,'=Card,lost,,,,,
2025-03-14T10:00:01.000+00:00,box,nvidia:0,'=Card,ok,97,3145728000,66,251.5,power-cap thermal
"""
OWN_PLAIN = """\
time                    device    status load% usedMiB totalMiB tempC watts  MHz
2025-03-14T10:00:00.000 nvidia:0  lost       -       -        -     -     -    -
2025-03-14T10:00:01.000 nvidia:0  ok        97    3000     8000    66 251.5 1800
"""

_APPLE_POWER, _APPLE_MEMORY = {"temperature_c", "memory_used_bytes"}, {"temperature_c", "power_w"}
# Each holds two samples. With it, the keys of LAST that the format cannot give.
LOGS = {
    "nvidia-csv": (NVIDIA_CSV, set()),
    "nvidia-xml": (NVIDIA_XML, set()),
    "nvidia-query": (NVIDIA_QUERY, set()),
    "nvidia-dmon": (DMON, set()),
    "nvidia-table": (NVIDIA_TABLE, set()),
    "rocm-json": (ROCM_JSON, set()),
    "rocm-csv": (ROCM_CSV, set()),
    "rocm-listing": (ROCM_LISTING, set()),
    "rocm-table": (ROCM_TABLE, {"memory_used_bytes"}),
    "amd-json": (AMD_JSON, set()),
    "amd-csv": (AMD_CSV, set()),
    "amd-boxes": (AMD_BOXES, set()),
    "amd-table": (AMD_TABLE, set()),
    "powermetrics-plist": (POWERMETRICS_PLIST, _APPLE_POWER),
    "powermetrics-text": (POWERMETRICS_TEXT, _APPLE_POWER),
    "ioreg-text": (IOREG_TEXT, _APPLE_MEMORY),
    "ioreg-plist": (IOREG_PLIST, _APPLE_MEMORY),
    "own-json": (OWN_JSON, set()),
    "own-csv": (OWN_CSV, set()),
    "own-plain": (OWN_PLAIN, set()),
}
