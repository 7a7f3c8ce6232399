"""`--columns`."""

import pytest

from accelmon.common.errors import UsageError
from accelmon.telemetry.formats.values import FormatError
from tests.telemetry.formats.examples import MIB, NVIDIA_CSV, NVIDIA_TABLE, column, read, readings, said

COLUMNS = "timestamp,index,name,utilization.gpu,memory.used,power.draw,temperature.gpu"
ROWS = NVIDIA_CSV.partition("\n")[2]


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        NVIDIA_CSV,
        f"# run 3\nwhen,gpu,model,load,mem,watts,temp1\n{ROWS}",
        f"timestamp,gpu,name,gfx,vram_used,power_usage,heat\n{ROWS}",
        f"time,id,name,power.draw,memory.used,utilization.gpu,heat\n{ROWS}",
        ROWS.replace(", ", ";").replace(".", ","),
        ROWS.replace(", ", "\t"),
        "".join(line.replace(", ", " ", 1) for line in ROWS.splitlines(keepends=True)),
    ],
)
def test_the_names_stand_in_for_any_header_or_none(text):
    assert readings(text, COLUMNS) == read(NVIDIA_CSV)


def test_a_column_may_be_passed_over_or_have_a_unit():
    (sample,) = readings("card1,7,4500,1.5\n", "index,-,power.draw [mW],memory.used[GiB]")
    (card,) = sample["devices"]
    assert (card["id"], card["power_w"], card["memory_used_bytes"]) == ("gpu:1", 4.5, 1536 * MIB)


def test_the_rows_may_follow_a_table():
    assert column(readings(NVIDIA_TABLE + ROWS.replace(":00:0", ":09:0"), COLUMNS), "temperature_c") == [
        [66],
        [66],
        [40, 41],
        [55, 66],
    ]


def test_columns_that_are_not_read_are_named():
    assert "power.drw" in said(readings("40, 50\n", "temperature.gpu,power.drw")[0])
    (sample,) = readings("time, power.draw [W], pstate\n1741946400, 50, P0\n")
    assert "such as 'time'. Give --columns" in said(sample)


@pytest.mark.parametrize(
    ("text", "columns", "error", "cause"),
    [
        (ROWS, "timestamp,watts", UsageError, "'watts' is not a field"),
        (ROWS, "power.draw,power.draw", UsageError, "twice"),
        (ROWS, "timestamp,index", UsageError, "none of them is a reading"),
        (ROWS, "index,power.draw", FormatError, "Line 1 does not have the 2 cells that --columns names"),
        (NVIDIA_TABLE, "index,power.draw", FormatError, "nvidia-smi's table, and no row"),
        (ROWS, None, FormatError, "--columns"),
    ],
)
def test_names_that_do_not_fit_are_refused(text, columns, error, cause):
    with pytest.raises(error, match=cause):
        readings(text, columns)


@pytest.mark.parametrize(
    "stamp", ["2025-03-14T10:00:0{},250000000+00:00", "2025-03-14 10:00:0{}.25Z", "174194640{}250000000"]
)
@pytest.mark.parametrize("gap", [",", ", ", " "])
@pytest.mark.parametrize("every_row", [True, False], ids=["every row", "first row"])
@pytest.mark.parametrize("named", [True, False], ids=["--columns", "header"])
def test_a_scripts_stamp_is_the_timestamp_column(stamp, gap, every_row, named):
    names = "timestamp,index,power.draw"
    stamps = [stamp.format(turn) + gap for turn in range(3)]
    text = "".join(f"{at}0, 50\n{at * every_row}1, 60\n" for at in stamps)
    samples = readings(text, names) if named else readings(f"{names}\n{text}")
    assert [sample["time"] for sample in samples] == [1741946400.25 + turn for turn in range(3)]
    assert (column(samples, "power_w"), said(samples[-1])) == (3 * [[50, 60]], "")


@pytest.mark.parametrize("stamp", ["2025-03-14 10:00:0{} ", "[10:00:0{}] ", "174194640{} "])
@pytest.mark.parametrize("cards", [1, 2])
@pytest.mark.parametrize("named", [True, False], ids=["--columns", "header"])
def test_a_stamp_that_has_no_column_is_the_clock(stamp, cards, named):
    names = "utilization.gpu,power.draw"
    text = "".join(stamp.format(turn) + cards * f"{turn} %, 50 W\n" for turn in range(3))
    samples = readings(text, names) if named else readings(f"{names}\n{text}")
    assert [sample["time"] - samples[0]["time"] for sample in samples] == [0, 1, 2]
    assert column(samples, "utilization_percent") == [cards * [turn] for turn in range(3)]


@pytest.mark.parametrize(
    "row",
    ["2025-03-14 10:00:00 7 50", "1741946400 7 50", "2025-03-14 10:00:00,123 - 7, 50", "10:00:00 | 7 | 50"],
)
def test_a_stamp_may_hold_the_mark_that_parts_the_cells(row):
    (sample,) = readings(f"{row}\n", "timestamp,utilization.gpu,power.draw")
    assert sample["time"]
    assert (column([sample], "utilization_percent"), column([sample], "power_w")) == ([[7]], [[50]])


def test_a_row_that_lacks_its_last_cell_is_not_taken_to_lack_its_stamp():
    text = "1741946400,7,50\n1741946401,8\n174194\n1741946402,9,50\n"
    samples = readings(text, "timestamp,utilization.gpu,power.draw")
    assert (column(samples, "utilization_percent"), "Line 2" in said(samples[-1])) == ([[7], [9]], True)


@pytest.mark.parametrize(
    ("heading", "name", "is_doubted"),
    [
        ("mem_gb", "memory.used", True),
        ("Memory (bytes)", "memory.used", True),
        ("memory.used [GiB]", "memory.used", True),
        ("mem_percent", "memory.used", True),
        ("power_mW", "power.draw", True),
        ("Temp (F)", "temperature.gpu", True),
        ("mem_gb", "memory.used [GiB]", False),
        ("Memory Used [MB]", "memory.used", False),
        ("mem_gb", "-", False),
        ("load_pct", "fan.speed", False),
    ],
)
def test_a_header_that_gives_another_unit_is_pointed_out(heading, name, is_doubted):
    (sample,) = readings(f"load,{heading}\n7,15\n", f"utilization.gpu,{name}")
    assert (heading in said(sample)) == is_doubted


@pytest.mark.parametrize("stamp", ["2025-03-14 10:00:00 ", "2025-03-14 10:00:00 PM"])
def test_an_empty_last_cell_shifts_no_other(stamp):
    samples = readings(f"{stamp}, 7,\n", "timestamp,utilization.gpu,power.draw")
    assert (column(samples, "utilization_percent"), column(samples, "power_w")) == ([[7]], [[None]])


def test_a_row_with_no_stamp_among_nvidia_smis_own_is_no_card():
    (sample,) = readings("2025/03/14 10:00:00.100, 0, 900 MiB\n77, 800 MiB\n", "timestamp,index,memory.used")
    assert (column([sample], "id"), "Line 2" in said(sample)) == ([["nvidia:0"]], True)
