import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelmon.tui.drawing.charts import Mark, gauge, time_axis
from accelmon.tui.drawing.lines import fit, told_apart, width_of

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
    tight = time_axis(100, 1, 40, ("", ""), (Mark(110, 114, "ada", ()),))
    assert "".join(text for text, _ in tight).strip() == "└ada┘"
    line = time_axis(100, 1, 40, ("-40 s", "now"), tuple(marks))
    assert "".join(text for text, _ in line) == "-40 s     └─ matmul ─┘   ┴ x  └─ fft ───"


@pytest.mark.parametrize(
    ("texts", "width", "expected"),
    [
        (
            ["matmul n=512 fp32 tuned", "matmul n=512 fp32 naive"],
            20,
            ["matmul n=512 … tuned", "matmul n=512 … naive"],
        ),
        (["matmul n=512 fp32 tuned", "matmul n=512 fp32 naive"], 12, ["mat… … tuned", "mat… … naive"]),
        (
            ["fft n=8 fp32 batch=1", "fft n=16 fp32 batch=1", "burn for ever"],
            12,
            ["fft n=8 …", "fft n=16 …", "burn for ev…"],
        ),
        (
            ["exec python a.py --lr 0.1", "exec python a.py --lr 0.2"],
            18,
            ["exec python … 0.1", "exec python … 0.2"],
        ),
    ],
)
def test_a_cut_text_keeps_what_tells_it_from_its_neighbours(texts, width, expected):
    assert told_apart(texts, width) == expected


@given(st.lists(st.text("ab 学…", max_size=14), max_size=5), st.integers(0, 12))
def test_texts_that_are_told_apart_fit(texts, width):
    assert all(width_of([(text, "text")]) <= width for text in told_apart(texts, width))


@pytest.mark.parametrize(
    ("end", "expected"),
    [(128, "└──── carol, bogdan, ada ───┘"), (120, "└─ carol, bogdan +1 ┘"), (113, "└─ carol +2 ─┘")],
)
def test_a_mark_names_or_counts_those_that_it_covers(end, expected):
    marks = tuple(Mark(100, end, user, ()) for user in ("ada", "bogdan", "carol"))
    assert "".join(text for text, _ in time_axis(100, 1, 40, ("", ""), marks)).strip() == expected
