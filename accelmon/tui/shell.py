"""The application: themes, the terminal, notices and work in threads. What it shows is its board's affair."""

import asyncio
import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from rich.text import Text
from textual.app import App
from textual.binding import Binding
from textual.screen import Screen
from textual.timer import Timer

from accelmon.common.errors import AccelmonError
from accelmon.reports.cells import Tone
from accelmon.tui import terminal
from accelmon.tui.dialogs.viewer import Viewer
from accelmon.tui.drawing.canvas import Canvas
from accelmon.tui.drawing.lines import Line
from accelmon.tui.drawing.palette import Palette
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.themes import DEFAULT, TERMINAL, Looks, keep_choice

if TYPE_CHECKING:
    from accelmon.tui.board import Board

T = TypeVar("T")


class Shell(App[None], inherit_bindings=False):
    TITLE = "accelmon"
    ENABLE_COMMAND_PALETTE = False  # the board has its own, drawn like its other dialogs
    CSS = """
    Screen { overflow: hidden hidden; }
    ModalScreen { align: center middle; background: $background 55%; }
    ModalScreen:ansi { background: transparent; }
    Board > Canvas { position: absolute; }
    """
    BINDINGS = [
        Binding("ctrl+z", "suspend_process", tooltip="Suspend", priority=True),
        Binding("ctrl+c", "quit", tooltip="Quit; twice leaves jobs running", priority=True),
    ]

    def __init__(self, board: "Board", looks: Looks) -> None:
        driver = terminal.AsciiDriver if looks.ascii_only else terminal.Driver
        super().__init__(driver, ansi_color="NO_COLOR" in os.environ or None)
        self.board, self.looks = board, looks
        self.notice: tuple[str, Tone] | None = None
        self.animation_level = "none"
        self._notice_timer: Timer | None = None
        few_colours = self.console.color_system not in ("256", "truecolor")
        self._use_theme(looks.theme or (TERMINAL if few_colours else DEFAULT))

    def get_default_screen(self) -> Screen[None]:
        return self.board

    def on_ready(self) -> None:
        gc.freeze()  # spares the collector all that start-up made
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())
        if not self.is_headless:
            self._end_on_signals()
        if self.looks.faults:
            self.push_screen(Viewer("A file was set aside", self._describe_faults))

    def _describe_faults(self, width: int) -> list[Line]:
        return wrapped("\n".join(self.looks.faults), width, "warn")

    def _end_on_signals(self) -> None:
        """So that the terminal is restored."""
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)

    def _use_theme(self, name: str) -> None:
        self.theme_name = TERMINAL if self.no_color else name
        self.palette = Palette(self.looks.themes[self.theme_name], self.console.color_system, self.no_color)
        self.register_theme(self.palette.widget_theme(f"accelmon-{self.theme_name}"))
        self.theme = f"accelmon-{self.theme_name}"

    def choose_theme(self, name: str) -> None:
        if self.no_color:
            raise AccelmonError("NO_COLOR is set, so there are no colours to change.")
        self._use_theme(name)
        keep_choice(name)
        self.say(f"Theme: {name}")
        self.board.refresh()

    def can_paint(self, canvas: Canvas) -> bool:
        return not self.is_headless and canvas.screen is self.screen

    def paint(self, codes: str) -> None:
        if self._driver:
            self._driver.write(codes)
            self._driver.flush()

    def is_stalled(self) -> bool:
        return not self.is_headless and terminal.is_stalled()

    def redraw(self) -> None:
        if not self.is_running or not self.screen_stack:
            return
        self.board.redraw()
        if self.screen is not self.board:
            for canvas in self.screen.query(Canvas):
                canvas.redraw()

    async def run_action(self, *arguments: Any, **options: Any) -> bool:
        handled, notice = True, self.notice
        with self.reporting():
            handled = await super().run_action(*arguments, **options)
        if self.notice is notice:  # it has been read
            self.notice = None
        self.redraw()
        return handled

    def say(self, text: str, tone: Tone = "plain") -> None:
        """In place of the keys, for long enough to read it."""
        self.notice = text, tone
        if self._notice_timer:
            self._notice_timer.stop()
        self._notice_timer = self.set_timer(2 + len(text) / 15, partial(setattr, self, "notice", None))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (AccelmonError, OSError) as error:
            self.say(str(error), "bad")

    def soon(self, call: Callable[[], object]) -> None:
        """From any thread, without waiting: calls it on the event loop, then redraws."""

        def call_and_redraw() -> None:
            with self.reporting():
                call()
            self.redraw()

        with suppress(RuntimeError):  # the loop has closed
            self.call_later(call_and_redraw)

    def in_background(self, work: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """Unlike one of Textual's workers, a call that hangs here does not hold up quitting."""

        def throw(error: Exception) -> None:
            raise error

        def run() -> None:
            try:
                outcome = work()
            except Exception as error:
                self.soon(partial(throw, error))
            else:
                self.soon(lambda: then and then(outcome))

        threading.Thread(target=run, name="background", daemon=True).start()

    def open(self, make: Callable[[], Screen[None]]) -> None:
        """Widgets can be made only on the event loop, so a thread hands over the means to make one."""
        self.push_screen(make())

    async def action_quit(self) -> None:
        self.board.action_leave()

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold a job's environment."""
        self.panic(Text("".join(traceback.format_exception(self._exception))))
