"""The application: themes, keys, notices and work in threads. It knows no particular screen."""

import asyncio
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from textual import events
from textual.app import App as TextualApp
from textual.binding import Binding
from textual.screen import Screen
from textual.timer import Timer
from textual.worker import WorkerFailed

from accelmon.common.errors import AccelmonError
from accelmon.common.processes import process_tree
from accelmon.reports.cells import Tone
from accelmon.telemetry.sample import SampleStream
from accelmon.tui.drawing import terminal
from accelmon.tui.drawing.palette import Palette
from accelmon.tui.drawing.themes import DEFAULT, TERMINAL, Looks, keep_choice
from accelmon.tui.drawing.widths import SteadyFilter
from accelmon.tui.typeahead import Typeahead

T = TypeVar("T")


class App(TextualApp[None], inherit_bindings=False):
    TITLE = "accelmon"
    ENABLE_COMMAND_PALETTE = False  # it searches in the background, so it would miss an Enter typed ahead
    BINDINGS = [
        Binding("ctrl+z", "app.suspend_process", tooltip="Suspend", priority=True),
        Binding("ctrl+c", "app.quit", tooltip="Quit; twice leaves jobs running", priority=True),
    ]

    def __init__(self, screen: Screen[None], redraw: Callable[[], None], looks: Looks) -> None:
        driver = terminal.AsciiDriver if looks.ascii_only else terminal.Driver
        super().__init__(driver, ansi_color="NO_COLOR" in os.environ or None)
        self._home, self._redraw_home, self.looks = screen, redraw, looks
        self.notice: tuple[str, Tone] | None = None
        self.animation_level = "none"
        self._filters.append(SteadyFilter())
        self.typeahead = Typeahead(self, self._deliver)
        self._notice_timer: Timer | None = None
        few_colours = self.console.color_system not in ("256", "truecolor")
        self._use_theme(looks.theme or (TERMINAL if few_colours else DEFAULT))

    def get_default_screen(self) -> Screen[None]:
        return self._home

    def on_ready(self) -> None:
        gc.freeze()  # spares the collector all that start-up made
        gc.enable()
        self.run_worker(self.typeahead.run())
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())
        if sys.platform != "win32" and not self.is_headless:  # so that the terminal is restored
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit, None, 128 + number)

    def on_resize(self) -> None:
        """A terminal that shrank and grew back at once has lost cells, though Textual sees no change."""
        for screen in self.screen_stack[-1:]:
            screen.refresh()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded:
            self.typeahead.events.put_nowait(event)
        elif not isinstance(event, events.AppBlur):  # a dialog that opened after it would have no focus
            await super().on_event(event)

    async def _deliver(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or self._is_text(event):
            await super().on_event(event)
        elif active := self.screen.active_bindings.get(event.key):
            await self.run_action(active.binding.action, active.node)

    def _is_text(self, key: events.Key) -> bool:
        return bool(self.focused and self.focused.check_consume_key(key.key, key.character))

    def _use_theme(self, name: str) -> None:
        self.theme_name = TERMINAL if self.no_color else name
        theme = self.looks.themes[self.theme_name]
        self.palette = Palette(theme, self.console.color_system, self.no_color, self.looks.ascii_only)
        self.register_theme(self.palette.widget_theme(f"accelmon-{self.theme_name}"))
        self.theme = f"accelmon-{self.theme_name}"

    def choose_theme(self, name: str) -> None:
        if self.no_color:
            raise AccelmonError("NO_COLOR is set, so there are no colours to change.")
        self._use_theme(name)
        keep_choice(name)
        self.say(f"Theme: {name}")
        self._home.refresh()

    def paint(self, codes: str) -> None:
        if self._driver:
            self._driver.write(codes)
            self._driver.flush()

    def is_stalled(self) -> bool:
        return not self.is_headless and terminal.is_stalled()

    def redraw(self) -> None:
        if self.is_running and self.screen_stack:
            self._redraw_home()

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

    def in_background(
        self, work: Callable[[], T], then: Callable[[T], object] | None = None, awaited: bool = True
    ) -> None:
        """From any thread. Keys wait a while for what is `awaited`: all that a key asked for should be.

        Unlike one of Textual's workers, a call that hangs here does not hold up quitting.
        """

        def throw(error: Exception) -> None:
            raise error

        def run() -> None:
            try:
                outcome = work()
            except Exception as error:
                self.soon(partial(finish, partial(throw, error)))
            else:
                self.soon(partial(finish, lambda: then and then(outcome)))

        def finish(call: Callable[[], object]) -> None:
            self.typeahead.work.pop(run, None)
            call()

        if awaited:
            self.typeahead.work[run] = time.monotonic()
        threading.Thread(target=run, name="background", daemon=True).start()

    async def action_quit(self) -> None:
        await self.run_action("leave", self._home)

    def panic(self, *_: object) -> None:
        """Prints nothing: Textual's report has local variables, which may hold a job's environment."""
        self._close_messages_no_wait()

    _fatal_error = panic

    def run_to_end(self) -> int:
        """The exit status. What went wrong is raised, once the terminal is as it was."""
        self.run()
        if error := self._exception:
            raise error.error if isinstance(error, WorkerFailed) else error
        return self.return_code or 0


def stop_readers(stream: SampleStream) -> None:
    import psutil  # slow to import, and the first frame has no use for it

    stream.close()
    for child in process_tree(os.getpid())[1:]:
        with suppress(psutil.Error):
            if child.ppid() == os.getpid() and "accelmon.worker.listing" in child.cmdline():
                child.kill()


def end(stream: SampleStream, status: int) -> NoReturn:
    """At once: an orderly exit would wait for whatever is still looking for devices."""
    stop_readers(stream)
    os._exit(status)
