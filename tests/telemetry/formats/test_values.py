from datetime import datetime

import pytest

from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import reading
from tests.telemetry.formats.examples import read


@pytest.mark.parametrize(
    ("key", "cell", "value"),
    [
        ("power_w", "16,049", 16.049),
        ("power_w", "1.200,50 W", 1200.5),
        ("power_w", "1,200.50 W", 1200.5),
        ("power_w", "\uff15\uff10\uff0e\uff12\uff15\u3000\uff37", 50.25),
        ("temperature_c", "\u22125", -5),
        ("power_w", "28 mW", 0.028),
        ("power_w", 65535, None),
        ("power_w", float("nan"), None),
        ("power_w", "N/A (Secondary die)", None),
        ("power_w", "12 MiB", None),
        ("memory_bytes", "32.768 MiB", 32 * 2**30),
        ("memory_bytes", "32\u00a0768 MiB", 32 * 2**30),
        ("memory_bytes", "1.125 GB", 1152 * 2**20),
        ("memory_bytes", "1,71631E+10", 17_163_100_000),
        ("memory_bytes", 2**64 - 1, None),
        ("temperature_c", "51.0┬░C", 51),
        ("temperature_c", "511", None),
        ("utilization_percent", "0 %", 0),
        ("utilization_percent", "101 %", None),
        ("clock_mhz", "1,860", 1860),
        ("clock_mhz", "1.860 MHz", 1860),
        ("clock_mhz", "1.860 GHz", 1860),
        ("clock_mhz", "715.009", 715.009),
        ("clock_mhz", "(500Mhz)", 500),
        ("energy_counter_j", 0.0, None),
    ],
)
def test_a_cell(key, cell, value):
    assert reading(key, cell) == value


@pytest.mark.parametrize("row", ["3,221,225,472;10,925;73.838", "3.221.225.472;10.925;73,838"])
def test_a_large_number_tells_which_mark_separates_thousands_in_its_row(row):
    (sample,) = read(f"id;memory_used_bytes;energy_counter_j;power_w\nnvidia:0;{row}\n")
    assert [sample["devices"][0][key] for key in ("energy_counter_j", "power_w")] == [10925, 73.838]


LOCAL, UTC = datetime(2025, 3, 14, 22, 5, 6).timestamp(), 1741989906


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2025/03/14 22:05:06.250", LOCAL + 0.25),
        ("14.03.2025 22:05:06,250", LOCAL + 0.25),
        ("3/14/2025 10:05:06 PM", LOCAL),
        ("Fri Mar 14 22:05:06 2025", LOCAL),
        ("Fri Mar 14 10:05:06 PM UTC 2025", UTC),
        ("Fri Mar 14 17:05:06 2025 -0500", UTC),
        ("2025-03-15T03:35:06+05:30", UTC),
        ("2025-03-14T22:05:06Z", UTC),
        ("2025-03-14T\uff12\uff12\uff1a05\uff1a06Z", UTC),
        ("1741989906000", UTC),
        ("45730.92020833333", LOCAL),
        ("03/04/2025 22:05:06", None),
        ("14/03/2025 22:05", None),
        ("05:06.2", None),
    ],
)
def test_a_timestamp(cell, time):
    assert parse_time(cell) == time
