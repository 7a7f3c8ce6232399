"""A starved card must look starved, and a burst must show, on any terminal."""

import pytest

from accelmon.metering.trace import Series
from accelmon.tui.drawing.charts import graph_rows, plot
from accelmon.tui.drawing.palette import Palette
from accelmon.tui.drawing.terminal import _ASCII
from accelmon.tui.drawing.themes import load_themes

THEMES = load_themes()[0]
IDLE, BURST, STARVED, FULL = (0, 0), (2, 100), (20, 98), (98, 98)
COLOURED = [(name, system) for name in THEMES for system in ("truecolor", "256") if name != "terminal"]
PLAIN = {
    "16 colours": Palette(THEMES["terminal"], "standard"),
    "NO_COLOR": Palette(THEMES["terminal"], "256", no_color=True),
    "ASCII": Palette(THEMES["dark"], "truecolor", ascii_only=True),
}


def cells(palette, column, height, stacked=False):
    """From the top."""
    rows = graph_rows(Series([column[0]], [column[1]]), 100, height, stacked)
    return [palette.segments(line)[0] for line in plot(rows, "graph0")]


def brightness(colour):
    return sum(colour.get_truecolor()) / 3


@pytest.mark.parametrize(("theme", "system"), COLOURED)
@pytest.mark.parametrize("height", [1, 2, 5, 20])
def test_the_mean_is_one_solid_shade_and_the_peak_is_faint(theme, system, height):
    palette = Palette(THEMES[theme], system)
    full, starved = (cells(palette, column, height) for column in (FULL, STARVED))
    ((solid, surface),) = {(cell.style.color, cell.style.bgcolor) for cell in full}
    eighths = sum(" ▁▂▃▄▅▆▇█".index(cell.text) for cell in starved if cell.style.color == solid)
    assert abs(eighths - 0.2 * 8 * height) <= 1.2
    (faint,) = {starved[0].style.color, starved[0].style.bgcolor} - {solid, surface}
    assert 5 < abs(brightness(faint) - brightness(surface)) < abs(brightness(solid) - brightness(surface)) / 2


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("height", [1, 2, 5])
@pytest.mark.parametrize("stacked", [False, True])
def test_without_colour_the_shapes_tell_them_apart(name, height, stacked):
    def look(column):
        text = "".join(cell.text for cell in cells(PLAIN[name], column, height, stacked))
        return text.translate(_ASCII) if name == "ASCII" else text

    idle, burst, starved, full = map(look, (IDLE, BURST, STARVED, FULL))
    assert len({idle, starved, full}) == len({idle, burst, full}) == 3
    assert burst[0] in "░:"
    assert starved[0] in "░:"
    assert set(full) <= set("█▇▆▅#=")
    assert sum(map(starved.count, "█#")) <= height // 5
