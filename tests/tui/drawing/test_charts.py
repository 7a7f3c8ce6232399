import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelmon.tui.drawing.charts import Mark, gauge, time_axis
from accelmon.tui.drawing.lines import fit, width_of

spans = st.tuples(st.text("ab █▁━é学", max_size=14), st.just("text"))


@given(st.lists(spans), st.integers(0, 30))
def test_a_line_fits_exactly_whatever_its_characters(line, width):
    assert width_of(fit(line, width)) == width


@pytest.mark.parametrize(
    ("fraction", "text"), [(None, "┄┄┄┄"), (0, "────"), (0.4, "━╸──"), (1, "━━━━"), (7, "━━━━"), (-1, "────")]
)
def test_a_gauge_is_readable_without_colour(fraction, text):
    assert "".join(part for part, _ in gauge(fraction, 4, "good")) == text


def test_marks_sit_under_their_time():
    marks = [
        Mark(110, 121, "matmul", ()),
        Mark(125, 125.5, "x", ()),
        Mark(130, None, "fft", ()),
        Mark(0, 9, "old", ()),
    ]
    line = time_axis(100, 1, 40, ("-40 s", "now"), marks)
    assert "".join(text for text, _ in line) == "-40 s     └─ matmul ─┘   ┴ x  └─ fft ───"
