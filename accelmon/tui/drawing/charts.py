"""Gauges and graphs."""

from collections.abc import Sequence
from functools import cache

from accelmon.tui.drawing.lines import Line

_EIGHTHS = " ▁▂▃▄▅▆▇█"
GRAPH_CELLS = frozenset(_EIGHTHS)
GAP = float("-inf")  # no reading. It loses to any reading in `max`.


def gauge(fraction: float | None, width: int, ink: str) -> Line:
    """The filled part differs in shape as well as colour."""
    if fraction is None:
        return [("┄" * width, "border")]
    whole, half = divmod(round(min(1, max(0, fraction)) * width * 2), 2)
    return [("━" * whole + "╸" * half, ink), ("─" * (width - whole - half), "border")]


def graph(
    values: Sequence[float], ceiling: float, height: int, hue: str, stacked: bool = False
) -> list[Line]:
    """A column for each value. Zero is a thin line, so that it differs from a gap."""
    top = 8 * height - stacked * min(height, 2)  # so that it does not touch the one above
    scale = (top - 1) / ceiling
    levels = "".join(
        [
            chr(top if value >= ceiling else 1 + round(value * scale) if value > 0 else value != GAP)
            for value in values
        ]
    )
    return [
        [(levels.translate(_cells(row, top)), f"{hue}/{_brightness(row, height)} on-surface")]
        for row in reversed(range(height))
    ]


@cache
def _cells(row: int, top: int) -> str:
    """Indexed by a column's level: what it shows in this row."""
    return "".join(_EIGHTHS[min(8, max(0, level - 8 * row))] for level in range(top + 1))


def _brightness(row: int, height: int) -> int:
    return 85 if height == 1 else 100 - round(min(55, 22 * (height - 1)) * (1 - row / (height - 1)))
