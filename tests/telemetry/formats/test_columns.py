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
