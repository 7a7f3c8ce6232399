"""Questions with a few answers."""

from collections.abc import Callable, Mapping

from rich.cells import cell_len
from textual import events
from textual.binding import Binding

from accelmon.common.text import printable
from accelmon.tui.dialogs.dialog import Dialog
from accelmon.tui.drawing.lines import DOT, Line, joined
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.panes.pane import ListPane


class _Options(ListPane):
    BINDINGS = [Binding("enter", "open")]

    def __init__(self, title: str, labels: list[str], question: str, choose: Callable[[int], None]) -> None:
        super().__init__()
        self.HEADING = title
        self.labels = [printable(label) for label in labels]
        self.verb = "choose"
        self._question, self._choose = question, choose
        self._first_row = 0

    def dialog_width(self) -> int:
        return min(100, max([46, min(66, len(self._question) + 4), *(cell_len(x) + 10 for x in self.labels)]))

    def _preamble(self, width: int) -> list[Line]:
        return [*wrapped(self._question, width), []] if self._question else []

    def count(self) -> int:
        return len(self.labels)

    def wanted_height(self, width: int) -> int:
        return len(self._preamble(width - 4)) + max(1, len(self.labels)) + 2

    def row_at(self, x: int, y: int) -> int | None:
        return self.top + y - self._first_row if y >= self._first_row else None

    def foot(self) -> Line:
        keys = [("enter", "accent"), (f" {self.verb}  ", "muted"), ("esc", "accent"), (" close", "muted")]
        return joined([super().foot(), keys], DOT)

    def body(self, width: int, height: int) -> list[Line]:
        lines = self._preamble(width)[: max(0, height - min(3, len(self.labels)))]
        self._first_row = len(lines)
        places = self.around(self.cursor, len(self.labels), height - len(lines))
        return lines + [self.marked([(self.labels[at], "text")], at == self.cursor, width) for at in places]

    def on_click(self, event: events.Click) -> None:
        """One click is enough here."""
        event.prevent_default()
        row = self.row_at(0, event.y - 1)
        if row is not None and row < self.count() and event.y < self.size.height - 1:
            self.cursor = row
            self.action_open()
            self.redraw()

    def action_open(self) -> None:
        if self.labels:
            with self.shell.reporting():
                self._choose(self.cursor)


class Menu(Dialog):
    """Closes, then calls what was chosen. Put the harmless answer first."""

    def __init__(
        self,
        title: str,
        choices: Mapping[str, Callable[[], object] | None],
        question: str = "",
        start: int = 0,
    ) -> None:
        self._calls = list(choices.values())
        options = _Options(title, list(choices), question, self._choose)
        options.cursor = start
        super().__init__(options, options.dialog_width())

    def _choose(self, place: int) -> None:
        self.dismiss()
        if call := self._calls[place]:
            call()


class Checklist(Dialog):
    BINDINGS = [Binding("space", "focused.open"), Binding("a", "all")]

    def __init__(
        self, title: str, names: list[str], ticked: list[bool], keep: Callable[[list[bool]], None]
    ) -> None:
        self._names, self._ticked, self._keep = names, ticked, keep
        self._options = _Options(title, self._labels(), "Press a for all or none.", self._toggle)
        self._options.verb = "tick"
        super().__init__(self._options, self._options.dialog_width())

    def _labels(self) -> list[str]:
        return [
            f"[{'x' if tick else ' '}] {name}" for name, tick in zip(self._names, self._ticked, strict=True)
        ]

    def _set(self, ticked: list[bool]) -> None:
        self._ticked = ticked
        self._options.labels = self._labels()
        self._keep(ticked)

    def _toggle(self, place: int) -> None:
        self._set([tick != (at == place) for at, tick in enumerate(self._ticked)])

    def action_all(self) -> None:
        self._set([not all(self._ticked)] * len(self._ticked))
