"""A box with a title, and the two ways of moving in one: scrolling, and a cursor."""

from textual import events
from textual.binding import Binding

from accelmon.tui.drawing.canvas import Canvas
from accelmon.tui.drawing.lines import Line, fit, framed, restyled

FAR = 10**9


class Pane(Canvas, can_focus=True, inherit_bindings=False):
    HEADING = ""
    BINDINGS = [
        Binding("up", "move(-1)", "Up", show=False, system=True),
        Binding("down", "move(1)", "Down", show=False, system=True),
        Binding("pageup", "turn(-1)", "Page up", show=False, system=True),
        Binding("pagedown", "turn(1)", "Page down", show=False, system=True),
        Binding("home", f"move(-{FAR})", "First", show=False, system=True),
        Binding("end", f"move({FAR})", "Last", show=False, system=True),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.top = 0  # the first row in view
        self._position = ""

    @property
    def current(self) -> bool:
        """Unlike `has_focus`, this holds when the terminal's window is not in front."""
        return self.shell.board.here is self or self.screen is not self.shell.board

    def wanted_height(self, width: int) -> int:
        """With its box. A pane that wants none is shown only when it has the focus."""
        return FAR

    def heading(self) -> Line:
        return [(self.HEADING, "accent bold" if self.current else "text bold")]

    def note(self) -> Line:
        return []

    def foot(self) -> Line:
        return [(self._position, "muted")] if self._position else []

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 8 or height < 1:
            return [fit([], width)] * height
        if height < 6 and self.shell.board.in_tabs:  # no room for a box
            return [fit(line, width) for line in (self.body(width, height) + [[]] * height)[:height]]
        body = self.body(width - 4, height - 2)
        ink = "accent/70" if self.current else "border"
        return framed(body, width, height, self.heading(), self.note(), self.foot(), ink)

    def in_view(self, count: int, height: int) -> range:
        self.top = max(0, min(self.top, count - height))
        rows = range(self.top, min(count, self.top + max(0, height)))
        self._position = f"{rows.start + 1}-{rows.stop} of {count}" if count > height > 0 else ""
        return rows

    def action_move(self, rows: int) -> None:
        self.top = max(0, self.top + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 3))

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)
        self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)
        self.redraw()


class ListPane(Pane):
    """A click chooses a row. Enter or a double click opens it."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.cursor = 0

    def count(self) -> int:
        raise NotImplementedError

    def row_at(self, x: int, y: int) -> int | None:
        """Of a place in the body."""
        return self.top + y

    def action_open(self) -> None:
        raise NotImplementedError

    def action_move(self, rows: int) -> None:
        self.cursor = max(0, min(self.count() - 1, self.cursor + rows))

    def around(self, row: int, count: int, height: int) -> range:
        self.top = max(min(self.top, row), row - height + 1)
        return self.in_view(count, height)

    def marked(self, line: Line, chosen: bool, width: int) -> Line:
        """Adds two cells on the left, for the cursor."""
        if chosen and self.current:
            return restyled(fit([("▸ ", "accent"), *line], width), "on-selection")
        return [("  ", "text"), *line]

    def on_click(self, event: events.Click) -> None:
        row = self.row_at(event.x - 2, event.y - 1) if 0 < event.y < self.size.height - 1 else None
        if row is not None and 0 <= row < self.count():
            self.action_move(row - self.cursor)
            if event.chain == 2:
                with self.shell.reporting():
                    self.action_open()
        self.shell.redraw()
