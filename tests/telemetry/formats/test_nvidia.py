from datetime import datetime, timedelta

import pytest

from accelmon.telemetry.formats.detect import read_devices, read_samples
from tests.telemetry.formats.examples import (
    DMON,
    MIB,
    NVIDIA_CSV,
    NVIDIA_QUERY,
    NVIDIA_TABLE,
    NVIDIA_XML,
    column,
    doubts,
    read,
)


def test_csv_prefers_instant_power_and_the_enforced_limit():
    first, second = read_devices(
        "index, power.draw [W], power.draw.instant [W], power.limit [W], enforced.power.limit [W]\n"
        "0, 170.00, 400.00, 350.00, 300.00\n"
        "1, 171.00, [N/A], 350.00, [Unknown Error]\n"
    )
    assert [(card["power_w"], card["power_limit_w"]) for card in (first, second)] == [(400, 300), (171, 350)]


@pytest.mark.parametrize(
    ("heading", "cell", "reasons"),
    [
        ("clocks_throttle_reasons.active", "0x0000000000000065", ["power-cap", "thermal"]),
        ("clocks_event_reasons.hw_slowdown", "Active", ["hardware-slowdown"]),
        ("clocks_event_reasons.hw_slowdown", "Not Active", []),
        ("clocks_event_reasons.active", "[N/A]", None),
    ],
)
def test_csv_throttle_reasons(heading, cell, reasons):
    assert read_devices(f"temperature.gpu, {heading}\n50, {cell}")[0]["throttle"] == reasons


@pytest.mark.parametrize(
    "log",
    [
        "# gpu  sm  rxpci  txpci\n# Idx   %   MB/s   MB/s\n    0  99   3000      2\n",
        "<nvidia_smi_log><gpu><pci><tx_util>2048 KB/s</tx_util><rx_util>3072000 KB/s</rx_util></pci></gpu>"
        "</nvidia_smi_log>\n",
        "GPU 00000000:4B:00.0\n    PCI\n"
        "        Tx Throughput : 2048 KB/s\n        Rx Throughput : 3072000 KB/s\n",
        f"id,pcie_received_bytes_per_s,pcie_sent_bytes_per_s,load_average\n"
        f"nvidia:0,{3000 * MIB},{2 * MIB},\n",
    ],
    ids=["dmon", "xml", "query", "watch"],
)
def test_pcie_traffic(log):
    [card] = read_devices(log)
    assert (card["pcie_received_bytes_per_s"], card["pcie_sent_bytes_per_s"]) == (3000 * MIB, 2 * MIB)


def test_dmon_with_gpm_columns():
    cards = read_devices("# gpu sm smutil smocc mmaact\n# Idx % GPM:% GPM:% GPM:%\n0 99 7 3 1\n1 98 - - -\n")
    keys = ("utilization_percent", "sm_activity_percent", "tensor_activity_percent")
    assert [[card[key] for key in keys] for card in cards] == [[99, 7, 1], [98, None, None]]


def test_csv_marks_a_lost_card():
    devices = read_devices("index, power.draw [W]\n0, 50.00 W\n1, [GPU is lost]\n")
    assert [device["status"] for device in devices] == ["ok", "lost"]


def test_csv_passes_over_events_between_samples():
    lines = NVIDIA_CSV.splitlines(keepends=True)
    lines.insert(3, "Critical Xid event 79 on GPU 00000000:4B:00.0\n")
    assert read("".join(lines)) == read(NVIDIA_CSV)


def test_csv_with_a_count_needs_no_next_row():
    def live():
        yield from ("index, count, temperature.gpu\n", "0, 2, 40\n", "1, 2, 41\n")
        pytest.fail("waited for the next round")

    assert column([next(read_samples(live()))], "temperature_c") == [[40, 41]]


def test_csv_tells_cards_apart_by_address():
    samples = read("pci.bus_id, temperature.gpu\n" + 2 * "00000000:0A:00.0, 40\n00000000:0B:00.0, 41\n")
    assert column(samples, "pci") == 2 * [["0000:0a:00.0", "0000:0b:00.0"]]


@pytest.mark.parametrize(("cards", "step_ms"), [(1, 1000), (1, 7), (2, 100), (4, 1000), (6, 5000), (8, 200)])
@pytest.mark.parametrize("rounds", [20, 300])
def test_csv_with_no_index_counts_cards_by_their_bursts(cards, step_ms, rounds):
    def stamp(turn, card):
        return datetime(2025, 3, 14) + timedelta(milliseconds=step_ms * turn + 3 * card + turn % 2)

    rows = [
        f"{stamp(turn, card):%Y/%m/%d %T.%f}, {card}\n" for turn in range(rounds) for card in range(cards)
    ]
    samples = read("timestamp, utilization.gpu [%]\n" + "".join(rows))
    assert column(samples, "utilization_percent") == rounds * [list(range(cards))]
    assert doubts(samples[-1]) == ([] if (cards, step_ms) == (1, 1000) else ["log-no-index"])


@pytest.mark.parametrize(
    "text",
    [
        30 * "name, temperature.gpu\nA, 1\nA, 2\nA, 3\n",
        "name, temperature.gpu\n" + 30 * "A, 1\nA, 2\nB, 3\n",
        "name, temperature.gpu\nA, 1\nA, 2\nA, 3\n",
    ],
)
def test_csv_with_no_index_or_time_counts_cards_by_headers_or_models(text):
    last = read(text)[-1]
    assert column([last], "temperature_c") == [[1, 2, 3]]
    assert "read as 3 cards" in last["problems"][0]["message"]


def test_xml_takes_the_cards_own_figures():
    (device,) = read_devices(NVIDIA_XML)
    assert (device["pci"], device["driver"], device["throttle"]) == ("0000:4b:00.0", "570.1", ["thermal"])
    assert (device["clock_mhz"], device["max_clock_mhz"]) == (None, 2100)
    assert (device["corrected_errors"], device["uncorrected_errors"]) == (5, 1)
    assert [part["memory_used_bytes"] for part in device["slices"]] == [12 * MIB]
    (process,) = device["processes"]
    assert (process["pid"], process["command"], process["memory_bytes"]) == (77, "/opt/R&D/train", None)


def test_a_query_with_its_limits_under_a_heading():
    lines = [
        "GPU 0000:01:00.0",
        " GPU Power Readings",
        "  GPU Ceiling Power Limit",
        "   Current Power Limit : 250 W",
    ]
    assert read_devices("\n".join(lines))[0]["power_limit_w"] == 250


def test_the_text_of_a_query_reads_as_its_xml():
    assert read_devices(NVIDIA_QUERY) == read_devices(NVIDIA_XML)


@pytest.mark.parametrize(
    ("row", "figures"),
    [
        ("48.062, 5.125, 512.250", [48.062, 5.125, 512.25 * MIB]),
        ('"48,062","1,200","16,384"', [48.062, 1200, 16384 * MIB]),
        ("48,062;1.200;16.384", [48.062, 1200, 16384 * MIB]),
        ("48.062;12.345;16384", [48.062, 12.345, 16384 * MIB]),
    ],
)
def test_three_digits_after_a_mark_are_thousands_only_where_they_can_be(row, figures):
    header = (";" if ";" in row else ",").join(["temperature.gpu", "power.draw", "memory.used"])
    (card,) = read_devices(f"{header}\n{row}")
    assert [card[key] for key in ("temperature_c", "power_w", "memory_used_bytes")] == figures


def test_a_card_that_the_table_garbles_is_said_to_be_left_out():
    (sample,) = read(NVIDIA_TABLE.replace("W / 300W", "", 1))
    assert doubts(sample) == ["log-damaged"]


def test_xml_of_an_old_driver():
    (device,) = read_devices(
        "<nvidia_smi_log><gpu><power_readings><power_draw>8.50 W</power_draw><power_limit>130 W</power_limit>"
        "<enforced_power_limit>120 W</enforced_power_limit></power_readings>"
        "<ecc_errors><volatile><single_bit><total>4</total></single_bit></volatile></ecc_errors>"
        "<processes>N/A</processes></gpu></nvidia_smi_log>"
    )
    assert (device["power_w"], device["power_limit_w"], device["corrected_errors"]) == (8.5, 120, 4)
    assert device["processes"] is None


@pytest.mark.parametrize("text", [DMON, NVIDIA_TABLE, NVIDIA_QUERY])
def test_the_time_is_read(text):
    assert read(text)[0]["time"] == datetime(2025, 3, 14, 10).timestamp()


def test_dmon_with_no_date_goes_on_past_midnight():
    before, after = read(
        "#Time  gpu  pwr  temp\n#HH:MM:SS  Idx  W  C\n23:59:59  0  50  40\n00:00:01  0  60  41\n"
    )
    assert after["time"] - before["time"] == 2
    assert (after["devices"][0]["temperature_c"], doubts(after)) == (41, ["log-no-date"])


def test_dmon_as_csv():
    assert read_devices("#gpu, pwr, gtemp\n#Idx, W, C\n3, 50, 40\n")[0]["id"] == "nvidia:3"


@pytest.mark.parametrize("header", ["index, power.draw [W]\n0", "id,power_w\nnvidia:0"])
@pytest.mark.parametrize(
    ("cell", "codes"), [("5O.25", ["log-damaged"]), ("65535", ["log-damaged"]), ("[N/A]", [])]
)
def test_a_garbled_cell_is_unknown_and_says_so(header, cell, codes):
    (sample,) = read(f"{header}, {cell}\n")
    assert (sample["devices"][0]["power_w"], doubts(sample)) == (None, codes)
