import pytest

from accelmon.common.text import printable
from accelmon.common.units import format_bytes, format_clock, format_quantity, format_seconds, format_span


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (format_seconds(0.0194), "19.4 ms"),
        (format_seconds(0.00099996), "1.00 ms"),
        (format_seconds(4321), "4,321 s"),
        (format_quantity(7.08e12, "FLOP/s"), "7.08 TFLOP/s"),
        (format_quantity(4161.92, "images/s"), "4,162 images/s"),
        (format_quantity(None, "B/s"), "-"),
        (format_bytes(3 * 2**30), "3.00 GiB"),
        (format_bytes(0), "0 B"),
        (format_clock(3723), "1:02:03"),
        (format_span(119.7), "2 min"),
        (format_span(4.24 * 3600), "4.2 h"),
        (format_span(23.4 * 3600), "23 h"),
        (format_span(30 * 86400), "30 d"),
        (printable("a\x1b[2J\x9b\u202e\udcff\tb 表"), "a?[2J??? b 表"),
    ],
)
def test_text_as_people_read_it(shown, expected):
    assert shown == expected
