"""Lines to read."""

from collections.abc import Callable

from accelmon.common.text import printable
from accelmon.tui.dialogs.dialog import Dialog
from accelmon.tui.drawing.lines import DOT, Line, joined, pad
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.panes.pane import Pane


class _Page(Pane):
    def __init__(self, title: str, write: Callable[[int], list[Line]]) -> None:
        super().__init__()
        self.HEADING = title
        self._write = write
        self._written: dict[int, list[Line]] = {}

    def _lines(self, width: int) -> list[Line]:
        if width not in self._written:
            self._written = {width: self._write(width)}
        return self._written[width]

    def rewrite(self) -> None:
        self._written = {}
        self.redraw()

    def wanted_height(self, width: int) -> int:
        return len(self._lines(max(width - 4, 4))) + 2

    def foot(self) -> Line:
        return joined([super().foot(), [("esc", "accent"), (" close", "muted")]], DOT)

    def body(self, width: int, height: int) -> list[Line]:
        lines = self._lines(width)
        return [lines[row] for row in self.in_view(len(lines), height)]


class Viewer(Dialog):
    """`write` is given a width. If `live`, it is asked again each second."""

    BINDINGS = [("enter,question_mark", "dismiss")]

    def __init__(
        self, title: str, write: Callable[[int], list[Line]], width: int = 100, live: bool = False
    ) -> None:
        self._page, self._live = _Page(title, write), live
        super().__init__(self._page, width)

    def on_mount(self) -> None:
        if self._live:
            self.set_interval(1, self._page.rewrite)


def facts(pairs: list[tuple[str, str]], width: int) -> list[Line]:
    """Names down the left, and their values wrapped beside them."""
    margin = min(width // 2, max((len(name) for name, _ in pairs), default=0) + 2)
    return [
        [(pad("" if row else printable(name), margin), "muted"), *line]
        for name, value in pairs
        for row, line in enumerate(wrapped(value, width - margin))
    ]
