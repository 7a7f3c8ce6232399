"""The widget under every live part of a screen."""

from collections.abc import Hashable

from textual import getters
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from accelmon.tui.app import App
from accelmon.tui.drawing.lines import Line, fit
from accelmon.tui.drawing.painting import Patches, changes, composed


class Canvas(Widget):
    """Textual paints it when the layout changes. In between it sends the terminal its own changes."""

    app = getters.app(App)
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._patches: Patches = {}
        self._place = Region()

    def state(self) -> Hashable:
        """Between key presses, it is drawn again only when this changes."""
        return None

    def draw(self, width: int, height: int) -> list[Line]:
        """Lines of exactly `width` cells."""
        raise NotImplementedError

    def patches(self, width: int, height: int) -> Patches:
        """One, of exactly `height` lines whatever was drawn: the painter compares frames row by row."""
        lines = self.draw(width, height)[:height] if width and height else []
        return {(0, 0, width, height): lines + [fit([], width)] * (height - len(lines))}

    def redraw(self) -> None:
        place = self._place
        if not (self.display and place):
            return
        old = self._patches
        new = self._patches = self.patches(*place.size)
        # Only Textual knows which cells a dialog covers.
        if self.screen.is_active and self.region == place and not self.app.is_headless:
            if old.keys() != new.keys():
                old, new = ({(0, 0, *place.size): composed(each, *place.size)} for each in (old, new))
            if codes := changes(old, new, place.x, place.y, self.app.palette):
                self.app.paint(codes)
        elif old != new:
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.region != self._place:
            self._place = self.region
            self._patches = self.patches(*self._place.size)
        rows = composed(self._patches, *self._place.size)[crop.y : crop.bottom]
        return [Strip(self.app.palette.segments(row)).crop(crop.x, crop.right) for row in rows]

    def on_hide(self) -> None:
        self._place = Region()
