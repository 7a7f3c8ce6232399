# ruff: noqa: E501
import json

import pytest

from accelmon.telemetry.formats.amd_smi import with_static
from accelmon.telemetry.formats.detect import read_devices
from accelmon.telemetry.formats.values import FormatError
from tests.telemetry.formats.examples import (
    AMD_BOXES,
    AMD_METRIC,
    AMD_TABLE,
    MIB,
    ROCM_JSON,
    column,
    doubts,
    read,
    said,
)


def rocm_card(**card):
    return read_devices(json.dumps({"card0": card, "system": {"Driver version": "6.1"}}))[0]


def test_rocm_json_names_of_every_era():
    card = rocm_card(
        **{
            "Temperature (Sensor edge) (C)": "N/A",
            "Temperature (Sensor junction) (C)": "70.0",
            "Current Socket Graphics Package Power (W)": "16.049",
            "Max Graphics Package Power (W)": "0.0",
            "sclk clock speed:": "(0Mhz)",
            "pcie clock level": "1 (16.0GT/s x8)",
            "Card Series": "0x1002",
        }
    )
    assert (card["temperature_c"], card["power_w"], card["clock_mhz"]) == (70, 16.049, 0)
    assert (card["name"], card["power_limit_w"], card["driver"]) == (None, None, "6.1")
    assert (card["pcie"]["generation"], card["pcie"]["width"]) == (4, 8)


def test_a_ryzens_milliwatts_are_unknown():
    assert rocm_card(**{"Current Socket Graphics Package Power (W)": "0.012"})["power_w"] is None
    (card,) = read_devices(json.dumps([{"gpu": 0, "power": {"socket_power": {"value": 12, "unit": "mW"}}}]))
    assert card["power_w"] is None


def test_the_boxes_of_plain_amd_smi():
    keys = ("name", "pci", "driver", "power_limit_w", "fan_percent", "memory_activity_percent")
    assert [[card[key] for key in keys] for card in read_devices(AMD_BOXES)] == [
        [None, "0000:0a:00.0", "6.9.9", None, None, None],
        ["Card B", "0000:4b:00.0", "6.9.9", 300, 25.5, 12],
    ]


@pytest.mark.parametrize("cell", ["[0, 0]", '"[0, 0]"', "[[1, 2], ['N/A', 4]]"])
def test_a_list_in_amd_smis_csv_is_one_cell(cell):
    (card,) = read_devices(f"gpu,mm_usage_list,gfx_usage,fb_used\n0,{cell},75,2000")
    assert (card["utilization_percent"], card["memory_used_bytes"]) == (75, 2000 * MIB)


def test_rocm_cards_come_in_order_of_number():
    devices = read_devices(json.dumps({f"card{n}": {"GPU use (%)": "1"} for n in (10, 2)}))
    assert [device["id"] for device in devices] == ["amd:2", "amd:10"]


def test_a_date_between_runs_is_the_clock():
    one_run = ROCM_JSON[: len(ROCM_JSON) // 2]
    samples = read(f"Fri Mar 14 10:00:00 UTC 2025\n{one_run}1741946402.5\n{one_run}")
    assert [sample["time"] for sample in samples] == [1741946400, 1741946402.5]


@pytest.mark.parametrize(
    "table",
    [
        "GPU  Temp   AvgPwr  SCLK     MCLK    Fan     Perf  PwrCap  VRAM%  GPU%\n"
        "1    53.0c  220.0W  1576Mhz  945Mhz  10.98%  auto  Unsupported   57%   99%\n",
        "GPU  Temp (DieEdge)  AvgPwr  SCLK  MCLK  Fan  Perf  PwrCap  VRAM%  GPU%\n"
        "1 53.0c 220.0W 1576Mhz None 0% auto N/A 57% 99%\n",
        "Device  [Model : Revision]    Temp    Power   Partitions      SCLK     MCLK    Fan  Perf  PwrCap  VRAM%  GPU%\n"
        "        Name (20 chars)       (Edge)  (Avg)   (Mem, Compute)\n"
        "1       [Some Long Name : 0x  53.0°C  220.0W  N/A, N/A        1576Mhz  945Mhz  0%   auto  0.0W    57%    99%\n"
        "        Some Chip [Some Long\n",
        "Device  [Model : Revision]    Temp    Power   Partitions      SCLK     MCLK    Fan  Perf  PwrCap  VRAM%  GPU%\n"
        "1       [0x1234 : 0x00]       53.0°C  220.0W  NPS1, SPX       1576Mhz  945Mhz  0%   auto  N/A     57%    99%\n",
        "GPU   Temp   AvgPwr   SCLK    MCLK    PCLK           Fan     Perf    PwrCap   SCLK OD   MCLK OD  GPU%\n"
        "1     53.0c  220.0W   1576Mhz 945Mhz  8.0GT/s, x16   10.98%  auto    N/A      0%        0%       99%\n",
    ],
)
def test_rocm_tables_of_every_era(table):
    (card,) = read_devices(table)
    keys = ("id", "temperature_c", "power_w", "clock_mhz", "utilization_percent", "power_limit_w")
    assert [card[key] for key in keys] == ["amd:1", 53, 220, 1576, 99, None]


@pytest.mark.parametrize(
    "document",
    [
        {
            "gpu": 0,
            "usage": {"gfx_usage": 25},
            "power": {"current_power": 120},
            "clock": {"gfx": {"cur_clk": 1400}},
        },
        {"gpu": 0, "usage": {"gfx_activity": "25 %"}, "power": {"socket_power": "120 W"}, "gfx_clock": 1400},
        [
            {
                "gpu": 0,
                "gfx": {"value": 25, "unit": "%"},
                "power_usage": {"value": 120},
                "gfx_clk": {"value": 1400},
            }
        ],
    ],
)
def test_amd_smi_names_of_every_era(document):
    (card,) = read_devices(json.dumps(document))
    assert (card["utilization_percent"], card["power_w"], card["clock_mhz"]) == (25, 120, 1400)


def test_static_gives_the_name_and_the_limit_that_is_set():
    limits = {"ppt0": {"max_power_limit": {"value": 330}, "socket_power_limit": {"value": 300}}}
    static = {"gpu": 2, "asic": {"market_name": "Card R"}, "limit": limits, "bus": {"max_pcie_width": 16}}
    metrics = read_devices(
        json.dumps(
            {"gpu_data": [AMD_METRIC | {"pcie": {"width": 8, "speed": {"value": 2.5, "unit": "GT/s"}}}]}
        )
    )
    (card,) = with_static(metrics, read_devices(json.dumps({"gpu_data": [static]})))
    assert (card["id"], card["name"], card["power_w"], card["power_limit_w"]) == (
        "amd:2",
        "Card R",
        251.5,
        300,
    )
    assert card["pcie"] == {"generation": 1, "width": 8, "max_generation": None, "max_width": 16}


def test_amd_smi_watch_into_a_file_is_one_array():
    records = [
        {"timestamp": 1741946400 + t, "gpu": gpu, "gfx": 10 * t + gpu} for t in range(3) for gpu in (0, 1)
    ]
    assert column(read(json.dumps(records, indent=4)), "utilization_percent") == [[0, 1], [10, 11], [20, 21]]


def test_monitor_table_memory():
    assert column(read(AMD_TABLE), "memory_total_bytes") == [[8192 * MIB], [8000 * MIB]]


def test_amd_smi_monitor_keeps_its_readings_beside_a_list_of_processes():
    (sample,) = read(
        '[{"gpu": 0, "process_list": []},'
        ' {"gpu": 2, "process_list": [], "power_usage": {"value": 14, "unit": "W"}}]\n'
    )
    assert [(card["id"], card["power_w"]) for card in sample["devices"]] == [("amd:2", 14)]


def test_a_short_row_with_a_bare_list_shifts_no_cell():
    samples = read("gpu,vcn_activity,socket_power,edge\n0,[0, 0],50\n0,[0, 0],60,40\n")
    assert (column(samples, "power_w"), doubts(samples[-1])) == ([[60]], ["log-damaged"])


@pytest.mark.parametrize("names", ["gpu_util,power_usage", "temp,vram_used", "memory_used_mb,power_usage"])
def test_a_scripts_csv_that_shares_a_name_with_amd_smis_is_no_radeon(names):
    with pytest.raises(FormatError, match="--columns"):
        read(f"timestamp,gpu,{names}\n1741946400,0,50,70\n")


def test_a_column_that_a_script_put_first_is_said_to_be_left_out():
    (sample,) = read("epoch_s,gpu,gfx_activity\n1741946400,0,50\n")
    assert "'epoch_s'" in said(sample)
