"""Logs that hold more than one tool's output, and the clocks that scripts add."""

import json
import re
from datetime import datetime
from itertools import permutations

import pytest

from accelmon.telemetry.formats.values import FormatError
from tests.telemetry.formats.examples import (
    DMON,
    LOGS,
    MIB,
    NVIDIA_CSV,
    NVIDIA_TABLE,
    ROCM_JSON,
    ROCM_TABLE,
    column,
    doubts,
    read,
    readings,
    said,
)

TABLE = NVIDIA_TABLE[: len(NVIDIA_TABLE) // 2]
UTC = 1741946400
PROCESSES = "pid, process_name, used_gpu_memory [MiB]\n77, python, 900 MiB\n"
OTHER_TOOLS = {
    "lists processes": "used_gpu_memory [MiB]\n200 MiB\n",
    "pmon": "# gpu   pid  type    sm\n  0  77  C  5\n",
    "gpustat": "box  Fri Mar 14 10:00:00 2025  570.1\n[0] Card A | 41°C,   7 % |  10 / 8000 MB | ann(8M)\n",
    "tegrastats": "RAM 900/3964MB (lfb 98x4MB) SWAP 0/1982MB (cached 0MB) CPU [9%@102,4%@102] GR3D_FREQ 0%\n",
    "dcgmi": "#Entity   SMACT  FBUSD\nID\nGPU 1     0.500  1000\n",
    "dcgm-exporter": 'DCGM_FI_DEV_POWER_USAGE{gpu="0",device="nvidia0"} 71.5\n',
    "xpu-smi": "Timestamp, DeviceId, GPU Power (W)\n10:00:00.000,    0, 41.50\n",
    "GPU-Z": "        Date        , GPU Clock [MHz] ,\n2025-03-14 10:00:00 ,          1500.0   ,\n",
    "npu-smi": "+------+\n| npu-smi 24.1     Version: 24.1 |\n",
    "radeontop": "1741946400.250000: bus 03, gpu 5.00%, ee 0.00%, vgt 0.83%\n",
}


def test_any_format_may_follow_any_other():
    alone = {name: [sample["devices"] for sample in read(text)] for name, (text, _) in LOGS.items()}
    for first, second in permutations(LOGS, 2):
        samples = read(LOGS[first][0] + LOGS[second][0])
        assert [sample["devices"] for sample in samples] == alone[first] + alone[second], (first, second)
        if second != "powermetrics-text":  # its first line has a comma and digits, like a damaged row
            assert set(doubts(samples[-1])) <= {"log-mixed"}, (first, second)


@pytest.mark.parametrize("loop", [NVIDIA_CSV, DMON])
@pytest.mark.parametrize("interlude", [TABLE, PROCESSES, ROCM_JSON, '{"loss": 0.5}\n'])
def test_rows_go_on_after_other_output(loop, interlude):
    lines = loop.splitlines(keepends=True)
    last = read("".join([*lines[:-2], interlude, *lines[-2:]]))[-1]
    assert column([last], "power_w") == [[150, 251.5]]


def test_a_reading_that_other_output_cuts_in_two_is_said_to_be_lost():
    lines = NVIDIA_CSV.splitlines(keepends=True)
    samples = readings("".join(lines[:-1]) + "Sat Mar 15 10:00:00 2025\n" + ROCM_JSON)
    assert (len(samples), doubts(samples[-1])) == (3, ["log-damaged", "log-mixed"])


def test_two_tools_in_one_loop_give_one_reading_a_turn():
    table = ROCM_TABLE[: len(ROCM_TABLE) // 2]
    turns = (f"{UTC + 5 * n}\n{table}GPU[0] : VRAM Total Used Memory (B): {n * MIB}\n" for n in (1, 2))
    samples = readings("".join(turns))
    assert [sample["time"] - UTC for sample in samples] == [5, 10]
    assert column(samples, "memory_used_bytes") == [[MIB], [2 * MIB]]
    assert column(samples, "power_w") == [[251.5], [251.5]]


@pytest.mark.parametrize(
    "csv", ["index, power.draw [W]\n0, 9", "timestamp, fan.speed\n2025/03/14 11:00:00, 9"]
)
def test_what_may_be_another_moment_is_another_reading(csv):
    assert column(readings(f"{TABLE}{csv}\n"), "temperature_c") == [[66], [None]]


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_another_tools_log_is_refused_by_name(tool):
    with pytest.raises(FormatError, match=f"it is .*{tool}.*does not read. [LUGa]"):
        read(OTHER_TOOLS[tool])


@pytest.mark.parametrize("tool", OTHER_TOOLS)
def test_another_tools_part_of_a_log_is_left_out_by_name(tool):
    for text in (NVIDIA_CSV + OTHER_TOOLS[tool], OTHER_TOOLS[tool] + NVIDIA_CSV):
        samples = readings(text)
        assert column(samples, "power_w") == [[50.25, 60.5], [150, 251.5]]
        assert re.search(f"Left out, first at line [0-9]+: .*{tool}", said(samples[-1]))


def test_gpustats_json_is_refused_by_name():
    with pytest.raises(FormatError, match="gpustat"):
        read(json.dumps({"hostname": "box", "query_time": "now", "gpus": [{"power.draw": 5}]}, indent=4))


def test_a_process_list_with_as_many_columns_is_not_read_as_devices():
    samples = readings(3 * f"index, name, memory.used [MiB]\n0, Card A, 5 MiB\n{PROCESSES}")
    assert column(samples, "id") == 3 * [["nvidia:0"]]


def test_rows_with_no_header_after_a_table_are_said_to_be_left_out():
    (sample,) = readings(TABLE + "2025/03/14 10:00:05.000, 40 %, 1000 MiB\n")
    assert "line 13" in said(sample)
    assert "--columns" in said(sample)


def test_text_that_only_mentions_fields_gives_no_card():
    manual = '"driver_version"\nSuch as 570.1 or "1, 2".\n"memory.used"\nCounted in 1 MiB pages.\n'
    assert column(readings(manual + NVIDIA_CSV + manual), "id") == 2 * [["nvidia:0", "nvidia:1"]]


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("2025-03-14T10:00:00,250000000+00:00", UTC + 0.25),
        ("2025-03-14 11:00:00.5+01:00", UTC + 0.5),
        ("t=2025-03-14T10:00:00Z", UTC),
        ("[Fri Mar 14 10:00:00 UTC 2025]", UTC),
        ("Fri Mar 14 13:00:00 +03 2025", UTC),
        ("Fri, 14 Mar 2025 10:00:00 +0000", UTC),
        (f"Timestamp: {UTC}000", UTC),
        ("10:00:00", datetime(2000, 1, 1, 10).timestamp()),
    ],
)
@pytest.mark.parametrize("gap", ["\n", " "], ids=["above", "beside"])
@pytest.mark.parametrize("output", ['{"card0": {"GPU use (%)": "7"}}', "index, utilization.gpu [%]\n0, 7 %"])
def test_a_scripts_stamp_is_the_clock(stamp, time, gap, output):
    (sample,) = read(f"{stamp}{gap}{output}\n")
    assert (sample["time"], column([sample], "utilization_percent")) == (time, [[7]])


@pytest.mark.parametrize("before", ["=== turn 3 at {} ===\n", "turn=3 at={} smi="])
def test_a_stamp_among_a_scripts_words_is_the_clock(before):
    (sample,) = read(before.format("2025-03-14T10:00:00Z") + '{"card0": {"GPU use (%)": "7"}}\n')
    assert sample["time"] == UTC


@pytest.mark.parametrize("name", ["nvidia-csv", "nvidia-table", "nvidia-query", "rocm-table", "amd-json"])
def test_a_stamp_on_every_line_hides_no_reading(name):
    text = LOGS[name][0]
    samples = read("".join(f"[2025-03-14 10:00:00] {line}\n" for line in text.splitlines()))
    assert [sample["devices"] for sample in samples] == [sample["devices"] for sample in read(text)]
    assert samples[-1]["time"]


def test_a_row_of_a_time_and_one_figure_is_no_clock():
    samples = read("timestamp;temperature.gpu\n2025-03-14 10:00:00;41\n2025-03-14 10:00:05;42\n")
    assert column(samples, "temperature_c") == [[41], [42]]


@pytest.mark.parametrize("row", ["Card A, GPU-abc, P0, 40 %", "95", "212.50", "95 1200", "0 95 1200 61"])
def test_rows_of_mostly_names_or_of_bare_numbers_after_a_table_are_said_to_be_left_out(row):
    assert "--columns" in said(readings(f"{TABLE}{row}\n")[0])


def test_a_clock_in_seconds_after_a_table_is_no_row():
    assert "--columns" not in said(readings(f"{TABLE}1741946400\n{TABLE}")[-1])


@pytest.mark.parametrize("name", ["nvidia-table", "amd-boxes"])
def test_boxes_pasted_without_their_title_are_read(name):
    text = LOGS[name][0]
    samples = readings(re.sub(r".*-SMI .*\n", "", text))
    assert column(samples, "power_w") == column(read(text), "power_w")


@pytest.mark.parametrize("extra", range(5))
def test_a_box_is_no_row_of_an_earlier_csv(extra):
    samples = readings(f"index, power.draw{extra * ', pstate'}\n0, 50{extra * ', P0'}\n{TABLE}")
    assert (column(samples, "power_w"), doubts(samples[-1])) == ([[50], [251.5]], ["log-mixed"])
