"""The few bytes that turn one frame into the next. Textual would send each changed row again, whole."""

from itertools import accumulate

from accelmon.tui.drawing.charts import GRAPH_CELLS
from accelmon.tui.drawing.lines import Line, Span, cell_len
from accelmon.tui.drawing.palette import Palette

_WORTH_SCROLLING = 8  # cells


def changes(old: list[Line], new: list[Line], left: int, top: int, palette: Palette) -> str:
    """The frames have the same size. `left` and `top` place them on the terminal, from 0."""
    out: list[str] = []
    held: str | None = None
    for row, (before, after) in enumerate(zip(old, new, strict=True), top + 1):
        if before == after:
            continue
        shown = _placed(before, left + 1)
        cursor = None
        for column, span in _placed(after, left + 1).items():
            was = shown.get(column)
            if was == span:
                continue
            text, ink = span
            if was and was[1] == ink and len(was[0]) == len(text):
                shift, start, text = _difference(was[0], text)
                if shift:
                    # Deleting cells pulls the row to the left; inserting as many puts the rest of it back.
                    out.append(f"\x1b[{row};{column}H\x1b[{shift}P")
                    cursor = column + len(was[0]) - shift
                    out.append(f"\x1b[{cursor}G\x1b[{shift}@")
                column += start
            if cursor != column:
                out.append(f"\x1b[{row};{column}H" if cursor is None else f"\x1b[{column}G")
            out.append(palette.switch(held, ink) + text)
            held, cursor = ink, column + cell_len(text)
    return "".join(out) + "\x1b[0m" if out else ""


def _placed(line: Line, column: int) -> dict[int, Span]:
    """By the column where each starts. An empty span gives way to the next."""
    return dict(zip(accumulate([cell_len(span[0]) for span in line], initial=column), line, strict=False))


def _difference(old: str, new: str) -> tuple[int, int, str]:
    """How far to scroll a span to the left, then where in it to write what."""
    if len(new) <= _WORTH_SCROLLING or not GRAPH_CELLS.issuperset(old + new):
        return 0, 0, new
    for shift in range(4):
        # The newest columns were still filling when they were drawn.
        settled = len(new) - shift - 2
        if old.startswith(new[:settled], shift):
            return shift, settled, new[settled:]
    return 0, 0, new
