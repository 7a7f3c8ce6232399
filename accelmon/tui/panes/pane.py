"""A box with a title; its kinds, which scroll, have a cursor or hold a table; and tabs to choose one."""

from collections.abc import Callable, Sequence

from textual import events
from textual.binding import Binding

from accelmon.reports.blocks import Cell, Column, Table
from accelmon.tui.drawing.lines import TONES, Line, fit, joined, pad, restyled
from accelmon.tui.drawing.painting import Patches, box
from accelmon.tui.panes.canvas import Canvas

FAR = 10**9
_DEAR = 3  # columns no more spare than this are kept even if that leaves one space between them


class Pane(Canvas, can_focus=True, inherit_bindings=False):
    HEADING = ""
    BINDINGS = [
        Binding("up", "move(-1)", system=True),
        Binding("down", "move(1)", system=True),
        Binding("pageup", "turn(-1)", system=True),
        Binding("pagedown", "turn(1)", system=True),
        Binding("home", f"move(-{FAR})", system=True),
        Binding("end", f"move({FAR})", system=True),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.top = 0  # the first row in view
        self.current = False  # unlike `has_focus`, this holds while a dialog is open
        self.in_tabs = False
        self._position = ""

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

    def has_box(self, height: int) -> bool:
        return height >= (6 if self.in_tabs else 3)

    def box(self, width: int, height: int) -> Patches:
        """It leaves two cells at each side."""
        ink = "accent/70" if self.current else "border"
        return box(width, height, tuple(self.heading()), tuple(self.note()), tuple(self.foot()), ink)

    def patches(self, width: int, height: int) -> Patches:
        if width < 8 or not height:
            return {}
        margin = int(self.has_box(height))
        across, down = width - 4 * margin, height - 2 * margin
        body = self.body(across, down)[:down]
        inside = {
            (2 * margin, margin, across, down): [
                fit(line, across) for line in body + [[]] * (down - len(body))
            ]
        }
        return self.box(width, height) | inside if margin else inside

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
        self.app.redraw()

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)
        self.app.redraw()


class ListPane(Pane):
    """A click chooses a row. Enter or a double click opens it."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.cursor = 0
        self._clicked_at = 0.0

    def count(self) -> int:
        raise NotImplementedError

    def row_at(self, x: int, y: int) -> int | None:
        """Of a place in the body."""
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

    async def on_click(self, event: events.Click) -> None:
        row = self.row_at(event.x - 2, event.y - 1) if 0 < event.y < self.size.height - 1 else None
        if row is not None and 0 <= row < self.count():
            self.action_move(row - self.cursor)
            # The first of the two clicks may have been on a dialog that it closed.
            if event.chain == 2 and event.time - self._clicked_at < 1:
                await self.run_action("open")
        self._clicked_at = event.time
        self.app.redraw()


class TablePane(ListPane):
    """A line a row: what a printed table would wrap is cut."""

    COLUMNS: list[Column]

    def cells(self, place: int) -> tuple[list[Cell], dict[str, str]]:
        """A row, and by their titles the inks of any cells that do not take their tone's."""
        raise NotImplementedError

    def shorten(self, rows: dict[int, list[Cell]], widths: dict[str, int]) -> None:
        """A chance to do better, with the cells in view, than to cut their ends off."""

    def row_at(self, x: int, y: int) -> int | None:
        return self.top + y - 1 if y else None

    def table(self, width: int, height: int) -> list[Line]:
        """The titles, then the rows in view."""
        rows = {place: self.cells(place) for place in self.around(self.cursor, self.count(), height - 1)}
        room, table = width - 2, Table("", self.COLUMNS, [cells for cells, _ in rows.values()])
        tight, widths = (next(table.layouts(room, gap, one_block=True)) for gap in (1, 2))
        if any(self.COLUMNS[at].spare <= _DEAR for at in tight.keys() - widths.keys()):
            widths = tight
        titled = {self.COLUMNS[at].title: size for at, size in widths.items()}
        self.shorten({place: cells for place, (cells, _) in rows.items()}, titled)
        gap = " " * min(3, (room - sum(widths.values())) // max(1, len(widths) - 1))

        def line(cells: list[Cell], inks: dict[str, str]) -> Line:
            shown = ((self.COLUMNS[at], cells[at], size) for at, size in widths.items())
            spans = ([(pad(c.text, n, to.right), inks.get(to.title, TONES[c.tone]))] for to, c, n in shown)
            return joined(spans, (gap or " ", "text"))

        titles = line([Cell(column.title, "dim") for column in self.COLUMNS], {})
        lines = [self.marked(line(*row), place == self.cursor, width) for place, row in rows.items()]
        return [self.marked(titles, False, width), *lines]


class Tabs(Canvas):
    """Names the panes, where only one is shown."""

    def __init__(self, panes: Callable[[], Sequence[Pane]], go_to: Callable[[Pane], None]) -> None:
        super().__init__("tabs")
        self._panes, self._go_to = panes, go_to
        self._each = 1

    def draw(self, width: int, height: int) -> list[Line]:
        self._each = max(1, min(12, width // len(self._panes())))
        inks = {True: "accent bold on-selection", False: "muted"}
        line = [(p.HEADING[: self._each - 1].center(self._each), inks[p.current]) for p in self._panes()]
        return [fit(line, width)]

    def on_click(self, event: events.Click) -> None:
        for pane in self._panes()[event.x // self._each :][:1]:
            self._go_to(pane)
