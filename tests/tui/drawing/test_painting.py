import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelmon.metering.trace import GAP, Series
from accelmon.tui.drawing.charts import gauge, graph_rows, plot
from accelmon.tui.drawing.lines import fit
from accelmon.tui.drawing.painting import changes
from accelmon.tui.drawing.palette import Palette
from accelmon.tui.drawing.themes import load_themes

WIDTH = 40
PLACE = (0, 0, WIDTH, 2)
INKS = ["text", "muted", "accent bold", "graph1/60 on-surface", "bad on-selection"]
spans = st.tuples(st.text("ab █▁━é学", max_size=14), st.sampled_from(INKS))
frames = st.lists(st.lists(spans, max_size=5).map(lambda line: fit(line, WIDTH)), min_size=2, max_size=2)


def graph(columns, height):
    return plot(graph_rows(Series(*zip(*columns, strict=True)), 100, height), "graph0")


def drawn(palette, *frames):
    """What a terminal holds after these frames, between other panes' text."""
    screen = pyte.Screen(WIDTH + 10, 2)
    stream = pyte.Stream(screen)
    stream.feed(f"left>{' ' * WIDTH}<next")
    old = [[("?" * WIDTH, "border")]] * len(frames[0])
    for frame in frames:
        stream.feed(changes({PLACE: old}, {PLACE: frame}, 5, 0, palette))
        old = frame
    return [[screen.buffer[y][x] for x in range(WIDTH + 10)] for y in range(2)]


@pytest.fixture(scope="module", params=[("dark", "truecolor"), ("terminal", "standard")])
def palette(request):
    theme, system = request.param
    return Palette(load_themes()[0][theme], system)


@given(old=frames, new=frames)
def test_sending_changes_gives_the_same_picture_as_sending_all(palette, old, new):
    assert drawn(palette, old, new) == drawn(palette, new)


COLUMNS = [(GAP, GAP), (GAP, 70), (0, 0), (5, 100), (30, 45), (80, 100), (100, 100)]


@given(columns=st.lists(st.sampled_from(COLUMNS), min_size=48, max_size=48), shift=st.integers(0, 8))
def test_scrolling_a_graph_leaves_its_neighbours_in_place(palette, columns, shift):
    old, new = (graph(columns[at : at + WIDTH], 2) for at in (0, shift))
    assert drawn(palette, old, new) == drawn(palette, new)


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_gauge_that_moves_looks_as_if_drawn_anew(palette, before, after):
    old, new = ([gauge(share, WIDTH, "good")] * 2 for share in (before, after))
    assert drawn(palette, old, new) == drawn(palette, new)


@pytest.mark.parametrize("shift", [1, 5])
def test_a_graph_that_moves_on_is_not_sent_again(palette, shift):
    columns = [(place * 37 % 101, 100) for place in range(200 + shift)]
    old, new = ({PLACE: graph(part, 1)} for part in (columns[:200], columns[shift:]))
    assert len(changes(old, new, 0, 0, palette).encode()) < 70 + 20 * shift
