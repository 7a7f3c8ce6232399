"""The cell painter: the widget under every live part of a screen."""

from collections.abc import Hashable
from itertools import accumulate, compress, count
from operator import ne

from textual import getters
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from accelmon.tui.app import App
from accelmon.tui.drawing.lines import Line, Span, cell_len, fit
from accelmon.tui.drawing.palette import Palette

_WORTH_SCROLLING = 8  # cells
_UNSETTLED = 2  # the newest columns may have been still filling when they were drawn


class Canvas(Widget):
    """Textual paints it when the layout changes. In between it sends the terminal its own changes."""

    app = getters.app(App)
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._frame: list[Line] = []
        self._place = Region()

    def state(self) -> Hashable:
        """Between key presses, it is drawn again only when this changes."""
        return None

    def draw(self, width: int, height: int) -> list[Line]:
        """Lines of exactly `width` cells."""
        raise NotImplementedError

    def frame(self, width: int, height: int) -> list[Line]:
        """Exactly `height` lines, whatever was drawn: the painter compares frames row by row."""
        lines = self.draw(width, height)[:height] if width and height else []
        return lines + [fit([], width)] * (height - len(lines))

    def redraw(self) -> None:
        place = self._place
        if not (self.display and place):
            return
        old, self._frame = self._frame, self.frame(*place.size)
        if old == self._frame:
            return
        # Only Textual knows which cells a dialog covers.
        if self.screen.is_active and self.region == place and not self.app.is_headless:
            self.app.paint(changes(old, self._frame, place.x, place.y, self.app.palette))
        else:
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.region != self._place:
            self._place = self.region
            self._frame = self.frame(*self._place.size)
        rows = self._frame[crop.y : crop.bottom]
        strips = (Strip(self.app.palette.segments(fit(row, self._place.width))) for row in rows)
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def on_hide(self) -> None:
        self._place = Region()


def changes(old: list[Line], new: list[Line], left: int, top: int, palette: Palette) -> str:
    """The few bytes that turn a frame into the next, where Textual would send each changed row whole.

    The frames have the same size. `left` and `top` place them on the terminal, from 0.
    """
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
                shift, start, text = _difference(was[0], text, ink.endswith(" graph"))
                if shift:
                    # Deleting cells pulls the row to the left; inserting as many puts the rest of it back.
                    out.append(f"\x1b[{row};{column}H\x1b[{shift}P")
                    cursor = column + len(was[0]) - shift
                    out.append(f"\x1b[{cursor}G\x1b[{shift}@")
                column += start
            if not text:
                continue
            if cursor != column:
                out.append(f"\x1b[{row};{column}H" if cursor is None else f"\x1b[{column}G")
            for run, shade in palette.shaded(text, ink):
                out.append(palette.switch(held, shade) + run)
                held = shade
            cursor = column + cell_len(text)
    return "".join(out) + "\x1b[0m" if out else ""


def _placed(line: Line, column: int) -> dict[int, Span]:
    """By the column where each starts. An empty span gives way to the next."""
    return dict(zip(accumulate([cell_len(span[0]) for span in line], initial=column), line, strict=False))


def _difference(old: str, new: str, is_graph: bool) -> tuple[int, int, str]:
    """How far to scroll a span to the left, then where in it to write what."""
    if not is_graph:
        return 0, 0, new
    start = _same_for(old, new)
    stop = len(new) - _same_for(old[::-1], new[::-1])
    for shift in range(1, 4) if stop - start > _WORTH_SCROLLING else ():
        settled = len(new) - shift - _UNSETTLED
        if old.startswith(new[:settled], shift):
            settled += _same_for(old[settled + shift :], new[settled:])
            return shift, settled, new[settled:]
    return 0, start, new[start:stop]


def _same_for(one: str, other: str) -> int:
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))
