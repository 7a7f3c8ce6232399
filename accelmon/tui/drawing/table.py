"""Columns for a pane with a cursor: a line a row, less the columns that there is no room for."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from accelmon.common.units import UNKNOWN
from accelmon.tui.drawing.lines import Line, Span, pad

_DEAR = 3  # columns this needed are kept even if that leaves one space between them


class Column(NamedTuple):
    title: str
    right: bool = False
    spare: int = 0  # the highest is left out first, and 0 never is
    least: int | None = None  # the narrowest that it may be cut to
    room: int = 0  # kept for a figure that changes, so that the columns hold still


def table(columns: Sequence[Column], rows: Sequence[Sequence[Span]], width: int) -> list[Line]:
    """The titles, then the rows."""
    natural = [
        max(column.room, cell_len(column.title), *(cell_len(row[place][0]) for row in rows), 1)
        for place, column in enumerate(columns)
    ]
    widths = {place: min(natural[place], column.least or width) for place, column in enumerate(columns)}

    def spare(gap: int) -> int:
        return width - sum(widths.values()) - gap * (len(widths) - 1)

    def need(place: int) -> tuple[bool, int]:
        return any(row[place][0] != UNKNOWN for row in rows), -columns[place].spare

    for place in sorted(widths, key=need):
        if columns[place].spare and spare(1 if columns[place].spare <= _DEAR else 2) < 0:
            del widths[place]
    for place in sorted(widths, key=lambda place: -widths[place]):
        if columns[place].least:
            widths[place] = max(min(widths[place], 8), widths[place] + min(0, spare(1)))
    gap = 2 if spare(2) >= 0 else 1
    for place in widths:
        widths[place] = min(natural[place], widths[place] + max(0, spare(gap)))
    gap = 3 if spare(3) >= 0 else gap
    last = max(widths)
    return [
        [
            (pad(row[place][0], cells, columns[place].right) + " " * gap * (place != last), row[place][1])
            for place, cells in widths.items()
        ]
        for row in ([(column.title, "muted") for column in columns], *rows)
    ]
