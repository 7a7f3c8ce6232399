"""Lists to choose from."""

from collections.abc import Callable, Iterable, Mapping
from inspect import isawaitable

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip
from textual.widgets import Input, OptionList, Static

from accelmon.common.text import printable, printable_lines
from accelmon.tui.app import App
from accelmon.tui.dialogs.dialog import Dialog
from accelmon.tui.drawing.lines import cell_len

Answers = Mapping[str, Callable[[], object] | None]


class _Options(OptionList):
    app = getters.app(App)

    def show(self, labels: Iterable[str], cursor: int | None) -> None:
        self.set_options(Content(f"  {printable(label)}") for label in labels).highlighted = cursor

    def render_line(self, y: int) -> Strip:
        """The cursor is drawn as in the panes. Textual's is only a colour, which NO_COLOR would hide."""
        line = super().render_line(y)
        if y + self.scroll_offset.y != self.highlighted:
            return line
        chosen = [("▸", "accent on-selection"), (line.text[1:], "text on-selection")]
        return Strip(self.app.palette.segments(chosen)).apply_meta({"option": self.highlighted})


class Menu(Dialog):
    """Closes, then calls what was chosen. Put the harmless answer first."""

    VERB = "choose"
    DEFAULT_CSS = """
    Menu Static { margin-bottom: 1; }
    Menu OptionList {
        max-height: 70vh; text-wrap: nowrap; text-overflow: ellipsis;
        background: $background !important; background-tint: transparent !important;
    }
    """

    def __init__(self, title: str, answers: Answers, question: str = "", start: int = 0) -> None:
        widths = [46, min(66, len(question) + 4), *(cell_len(label) + 10 for label in answers)]
        super().__init__(title, min(100, max(widths)), self.VERB)
        self._calls, self._question = list(answers.values()), question
        self._options = _Options(compact=True)
        self._options.show(answers, start)

    def compose(self) -> ComposeResult:
        with self.box:
            if self._question:
                yield Static(Content(printable_lines(self._question)))
            yield self._options
        self.box.anchor()  # where there is no room for both, the answers are in view

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            with self.app.reporting():
                await self.choose(event.option_index)
            self.app.redraw()

    async def choose(self, place: int) -> None:
        self.dismiss()
        if (call := self._calls[place]) and isawaitable(outcome := call()):
            await outcome


class Checklist(Menu):
    """Textual's own tells ticked from unticked by colour alone."""

    VERB = "tick"
    BINDINGS = [("space", "focused.select"), ("a", "all")]

    def __init__(self, title: str, names: list[str], off: set[int], keep: Callable[[set[int]], None]) -> None:
        super().__init__(title, dict.fromkeys(names), "Press a for all or none.")
        self._names, self._keep = names, keep
        self._set(off)

    def _set(self, off: set[int]) -> None:
        self._off = off
        labels = (f"[{' ' if place in off else 'x'}] {name}" for place, name in enumerate(self._names))
        self._options.show(labels, self._options.highlighted or 0)
        self._keep(off)

    async def choose(self, place: int) -> None:
        self._set(self._off ^ {place})

    def action_all(self) -> None:
        self._set(set() if self._off else set(range(len(self._names))))


class Search(Menu):
    """A menu that is narrowed by typing."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "Search Input { margin-bottom: 1; } Search OptionList { height: 14; max-height: 60vh; }"
    BINDINGS = [
        Binding("up", "list('cursor_up')"),
        Binding("down", "list('cursor_down')"),
        Binding("pageup", "list('page_up')", priority=True),
        Binding("pagedown", "list('page_down')", priority=True),
        Binding("enter", "list('select')", priority=True),
    ]

    def __init__(self, title: str, answers: Answers) -> None:
        super().__init__(title, answers)
        self._answers = answers
        self._options.can_focus = False

    def compose(self) -> ComposeResult:
        with self.box:
            yield Input(placeholder="type to search", compact=True)
            yield self._options

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        found = [label for label in self._answers if all(word in label.lower() for word in words)]
        found.sort(key=lambda label: not label.lower().startswith(tuple(words[:1])))
        self._calls = [self._answers[label] for label in found]
        self._options.show(found, 0)

    async def action_list(self, action: str) -> None:
        await self._options.run_action(action)
