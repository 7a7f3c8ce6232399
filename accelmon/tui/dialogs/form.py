"""Fields to type in."""

from collections.abc import Callable
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from accelmon.common.errors import AccelmonError
from accelmon.common.text import printable, printable_lines


class Field(NamedTuple):
    name: str
    value: str = ""
    placeholder: str = ""
    help: str = ""
    suggestions: tuple[str, ...] = ()


class Form(ModalScreen[None]):
    """Enter calls `accept` with the texts by name. If that raises, the form stays open and shows why."""

    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("escape", "dismiss"),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]
    DEFAULT_CSS = """
    Form > VerticalScroll {
        width: 78; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        background: $background; border: round $accent; scrollbar-size-vertical: 1;
        border-title-style: bold; border-subtitle-color: $text-muted;
    }
    Form Horizontal { height: 1; }
    Form Horizontal > Static { color: $text-muted; }
    Form Horizontal:focus-within > Static { color: $accent; text-style: bold; }
    Form Input { width: 1fr; background-tint: transparent !important; }
    Form Input > .input--placeholder, Form Input > .input--suggestion { color: $text-muted; }
    Form Input > .input--cursor {
        color: $foreground !important; background: $surface !important; text-style: reverse !important;
    }
    Form #help { margin-top: 1; min-height: 2; color: $text-muted; }
    Form #help.refused { color: $error; }
    """

    def __init__(
        self, title: str, fields: list[Field], verb: str, accept: Callable[[dict[str, str]], None]
    ) -> None:
        super().__init__()
        self._title, self._fields, self._verb, self._accept = title, fields, verb, accept

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False) as box:
            box.border_title = Content(printable(self._title))
            box.border_subtitle = f"enter {self._verb}  esc close"
            for field in self._fields:
                label = Static(Content(printable(field.name)))
                label.styles.width = max(len(each.name) for each in self._fields) + 2
                entry = Input(
                    printable(field.value),
                    printable(field.placeholder),
                    name=field.name,
                    compact=True,
                    suggester=SuggestFromList(field.suggestions),
                )
                entry.cursor_blink = False
                yield Horizontal(label, entry)
            yield Static(id="help")

    def _explain(self, text: str, refused: bool = False) -> None:
        self.query_one("#help", Static).set_class(refused, "refused").update(Content(printable_lines(text)))

    def on_descendant_focus(self) -> None:
        self._explain(
            next((f.help for f in self._fields if self.focused and f.name == self.focused.name), "")
        )

    def on_input_submitted(self) -> None:
        try:
            self._accept({entry.name or "": entry.value.strip() for entry in self.query(Input)})
        except AccelmonError as error:
            self._explain(str(error), refused=True)
        else:
            self.dismiss()
