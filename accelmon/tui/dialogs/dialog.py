"""A pane in the middle of the screen."""

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen

from accelmon.tui.panes.pane import Pane


class Dialog(ModalScreen[None]):
    BINDINGS = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, pane: Pane, width: int) -> None:
        super().__init__()
        self._pane, self._width = pane, width

    def compose(self) -> ComposeResult:
        self._place()
        yield self._pane

    def _place(self) -> None:
        width = min(self._width, self.app.size.width)
        self._pane.styles.width = width
        self._pane.styles.height = min(self._pane.wanted_height(width), self.app.size.height)

    def on_resize(self) -> None:
        self._place()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and self.is_active:
            self.dismiss()
