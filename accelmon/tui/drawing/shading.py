"""A graph's cells: the mean solid, and the peak faint above it.

A cell may need two colours, so a row holds a stand-in for it, and the row's ink has the word `graph`. The
row stays one span, which the painter can move along, and only the palette turns it into blocks and colours.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

EIGHTHS = " ▁▂▃▄▅▆▇█"
_BURST = 3  # eighths by which a peak must pass its mean to show within one cell

Shade = Literal["faint", "on-faint"]


class Shaded(NamedTuple):
    block: str
    shade: Shade
    plain: str  # where there is no colour to be faint with


def _stand_in(kind: int, eighths: int) -> str:
    return chr(0x2800 + 16 * kind + eighths)  # braille, which Rich knows at a glance to be one cell wide


_PEAK, _UNDER_PEAK, _WITH_PEAK = range(3)
STAND_INS = {
    _stand_in(kind, eighths): cell
    for eighths, block in enumerate(EIGHTHS)
    for kind, cell in (
        (_PEAK, Shaded(block, "faint", "░" if eighths >= _BURST else " ")),
        (_UNDER_PEAK, Shaded(block, "on-faint", block)),
        (_WITH_PEAK, Shaded(block, "on-faint", "░" if eighths < _BURST else "▒")),
    )
}


@lru_cache(4096)
def column(mean: int, peak: int, height: int) -> str:
    """From the top. The levels are in eighths of a cell."""
    return "".join(_cell(mean - 8 * row, peak - 8 * row) for row in reversed(range(height)))


def _cell(mean: int, peak: int) -> str:
    if mean <= 0 < peak:
        return _stand_in(_PEAK, min(8, peak))
    if 0 < mean < 8 and peak >= 8 + _BURST:
        return _stand_in(_UNDER_PEAK, mean)
    if 0 < mean < 8 and (peak > 8 or peak - mean >= _BURST):
        return _stand_in(_WITH_PEAK if peak - mean >= _BURST else _UNDER_PEAK, mean)
    return EIGHTHS[min(8, max(0, mean))]
