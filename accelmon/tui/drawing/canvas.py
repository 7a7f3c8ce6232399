"""The widget under every part of the main screen."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from accelmon.tui.drawing.changes import changes
from accelmon.tui.drawing.lines import Line, fit
from accelmon.tui.drawing.palette import Palette

if TYPE_CHECKING:
    from accelmon.tui.shell import Shell


class Canvas(Widget):
    """Textual paints it when the layout changes. In between it sends the terminal its own changes."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._frame: list[Line] = []
        self._place = Region()

    @property
    def shell(self) -> "Shell":
        return cast("Shell", self.app)

    def state(self) -> Hashable:
        """Between key presses, it is drawn again only when this changes."""
        return None

    def draw(self, width: int, height: int) -> list[Line]:
        """Exactly `height` lines of `width` cells."""
        raise NotImplementedError

    def redraw(self) -> None:
        place = self._place
        if not (self.display and place):
            return
        old, self._frame = self._frame, self.draw(place.width, place.height)
        if old == self._frame:
            return
        if self.shell.can_paint(self) and self.region == place:
            self.shell.paint(changes(old, self._frame, place.x, place.y, self.shell.palette))
        else:
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.region != self._place:
            self._place = self.region
            self._frame = self.draw(*self._place.size)
        rows = self._frame[crop.y : crop.bottom]
        return [strip(row, self._place.width, self.shell.palette).crop(crop.x, crop.right) for row in rows]

    def on_hide(self) -> None:
        self._place = Region()


def strip(line: Line, width: int, palette: Palette) -> Strip:
    return Strip([Segment(text, palette.style(ink)) for text, ink in fit(line, width)], width)
