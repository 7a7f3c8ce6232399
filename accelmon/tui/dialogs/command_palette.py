"""Every action, found by typing."""

from collections.abc import Callable
from typing import NamedTuple

from textual import events
from textual.binding import Binding

from accelmon.common.text import printable
from accelmon.tui.dialogs.dialog import Dialog
from accelmon.tui.drawing.lines import Line, spread
from accelmon.tui.panes.pane import ListPane

_ROWS = 14


class Action(NamedTuple):
    title: str
    key: str
    call: Callable[[], object]


class _Matches(ListPane):
    HEADING = "Actions"
    BINDINGS = [Binding("enter", "open")]

    def __init__(self, actions: list[Action]) -> None:
        super().__init__()
        self._actions = self._matches = actions
        self._typed = ""

    def count(self) -> int:
        return len(self._matches)

    def wanted_height(self, width: int) -> int:
        return _ROWS + 4

    def row_at(self, x: int, y: int) -> int | None:
        return self.top + y - 2 if y >= 2 else None

    def body(self, width: int, height: int) -> list[Line]:
        hint = "" if self._typed else " type to search"
        lines = [[("› ", "accent"), (self._typed, "text bold"), ("▁", "accent"), (hint, "muted")], []]
        for place in self.around(self.cursor, len(self._matches), height - 2):
            action = self._matches[place]
            row = spread([(printable(action.title), "text")], [(" " + action.key, "muted")], width - 2)
            lines.append(self.marked(row, place == self.cursor, width))
        return lines

    def on_key(self, event: events.Key) -> None:
        if event.key == "backspace" or event.is_printable:
            event.stop()
            self._typed = self._typed + (event.character or "") if event.is_printable else self._typed[:-1]
            words = self._typed.lower().split()
            self._matches = [
                action
                for action in self._actions
                if all(word in f"{action.title} {action.key}".lower() for word in words)
            ]
            self._matches.sort(key=lambda action: not action.title.lower().startswith(tuple(words[:1])))
            self.cursor = 0
            self.redraw()

    def action_open(self) -> None:
        if self._matches:
            self.screen.dismiss()
            with self.shell.reporting():
                self._matches[self.cursor].call()


class CommandPalette(Dialog):
    def __init__(self, actions: list[Action]) -> None:
        super().__init__(_Matches(actions), width=84)
