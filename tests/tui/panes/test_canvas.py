import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelmon.tui.drawing.charts import GAP, graph
from accelmon.tui.drawing.lines import fit
from accelmon.tui.drawing.palette import Palette
from accelmon.tui.drawing.themes import load_themes
from accelmon.tui.panes.canvas import changes

WIDTH = 40
INKS = ["text", "muted", "accent bold", "graph1/60 on-surface", "bad on-selection"]
spans = st.tuples(st.text("ab █▁━é学", max_size=14), st.sampled_from(INKS))
frames = st.lists(st.lists(spans, max_size=5).map(lambda line: fit(line, WIDTH)), min_size=2, max_size=2)


def drawn(palette, *frames):
    """What a terminal holds after these frames, between other panes' text."""
    screen = pyte.Screen(WIDTH + 10, 2)
    stream = pyte.Stream(screen)
    stream.feed(f"left>{' ' * WIDTH}<next")
    old = [[("?" * WIDTH, "border")]] * len(frames[0])
    for frame in frames:
        stream.feed(changes(old, frame, 5, 0, palette))
        old = frame
    return [[screen.buffer[y][x] for x in range(WIDTH + 10)] for y in range(2)]


@pytest.fixture(scope="module", params=[("dark", "truecolor"), ("terminal", "standard")])
def palette(request):
    theme, system = request.param
    return Palette(load_themes()[0][theme], system)


@given(old=frames, new=frames)
def test_sending_changes_gives_the_same_picture_as_sending_all(palette, old, new):
    assert drawn(palette, old, new) == drawn(palette, new)


@given(
    values=st.lists(st.sampled_from([GAP, 0, 30, 80, 100]), min_size=45, max_size=45), shift=st.integers(0, 5)
)
def test_scrolling_a_graph_leaves_its_neighbours_in_place(palette, values, shift):
    old, new = (graph(values[at : at + WIDTH], 100, 2, "graph0") for at in (0, shift))
    assert drawn(palette, old, new) == drawn(palette, new)


def test_a_graph_that_moves_on_is_not_sent_again(palette):
    values = [place * 37 % 101 for place in range(201)]
    sent = changes(graph(values[:200], 100, 1, "graph0"), graph(values[1:], 100, 1, "graph0"), 0, 0, palette)
    assert len(sent.encode()) < 90
