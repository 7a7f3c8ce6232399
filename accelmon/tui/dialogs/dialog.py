"""A box in the middle of the screen, and the plainest kind: lines to read."""

from collections.abc import Callable
from typing import Any

from rich.segment import SegmentLines
from textual import events, getters, on
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from accelmon.common.text import printable
from accelmon.tui.app import App
from accelmon.tui.drawing.lines import Line, fit


class Dialog(ModalScreen[None]):
    """Outside text goes into a widget as `Content`: a `str` would be read as markup."""

    app = getters.app(App)
    ALLOW_SELECT = False
    BINDINGS = [*App.BINDINGS, ("escape,q", "close")]
    DEFAULT_CSS = """
    Dialog { align: center middle; overflow: hidden hidden; background: $background 55%; }
    Dialog:ansi { background: transparent; }
    Dialog #box {
        max-width: 100%; height: auto; max-height: 100%; padding-left: 1; scrollbar-gutter: stable;
        background: $background; border: round $accent; border-title-style: bold;
    }
    Dialog Widget { scrollbar-size: 0 1; scrollbar-color: $accent; scrollbar-background: $background; }
    Dialog Input { width: 1fr; background-tint: transparent !important; }
    Dialog Input > .input--placeholder, Dialog Input > .input--suggestion { color: $text-muted; }
    Dialog Input > .input--cursor, Dialog Input > .input--selection {
        color: $foreground !important; background: $surface !important; text-style: reverse !important;
    }
    """

    def __init__(self, title: str, width: int, verb: str = "") -> None:
        super().__init__()
        self.box = VerticalScroll(id="box", can_focus=not verb)
        self.box.styles.width = width
        self.box.border_title = Content(printable(title))
        enter = f"enter [$text-muted]{verb}[/]  " if verb else ""
        self.box.border_subtitle = f"{enter}esc [$text-muted]close[/]"

    def on_mount(self) -> None:
        for field in self.query(Input):
            field.cursor_blink = False  # each blink would be sent down the link

    def set_focus(self, widget: Widget | None, *arguments: Any, **options: Any) -> None:
        """Textual clears it at a click beyond the terminal's edge, and then no key would work."""
        if widget is not None:
            super().set_focus(widget, *arguments, **options)

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()


class Viewer(Dialog):
    """`write` is given a width. If `live`, it is asked again each second."""

    BINDINGS = [("enter,?", "close")]

    def __init__(
        self, title: str, write: Callable[[int], list[Line]], width: int = 100, live: bool = False
    ) -> None:
        super().__init__(title, width)
        self._write, self._width, self._page = write, width, Static()
        if live:
            self.call_later(self.set_interval, 1, self._rewrite)

    def compose(self) -> ComposeResult:
        self._rewrite()
        with self.box:
            yield self._page

    @on(events.Resize)
    def _rewrite(self) -> None:
        width = max(4, min(self._width, self.app.size.width) - 4)
        lines = [self.app.palette.segments(fit(line, width)) for line in self._write(width)]
        self._page.update(SegmentLines(lines, new_lines=True))
