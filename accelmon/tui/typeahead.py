"""Keys and clicks that come at once, as a slow link delivers them, do what they would have done slowly.

Textual sends each on at once, to wherever the focus and the widgets are then. Here each waits until all
that the one before set going is over: messages, layout, and work in threads.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.events import Event

PATIENCE_S = 3.0  # work that takes longer may be stuck, and the keys must still work


class Typeahead:
    def __init__(self, app: App[Any], deliver: Callable[[Event], object]) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self.work: dict[object, float] = {}  # when each began; any thread may add to it
        self._app, self._deliver = app, deliver

    async def run(self) -> None:
        while True:
            event = await self.events.get()
            await self._until_at_rest()
            self._app.call_later(self._deliver, event)
            self.events.task_done()

    async def _until_at_rest(self) -> None:
        asked = time.monotonic()
        loop: Any = asyncio.get_running_loop()
        while time.monotonic() < asked + 2 * PATIENCE_S:
            await asyncio.sleep(0)
            # Each widget is a task, so the loop itself knows best whether any has something left to do.
            if loop._ready or self._lay_out():
                continue
            # The oldest decides, so that a stuck store is waited for once, and not again at every key.
            began = min(self.work.copy().values(), default=None)
            if began is None or time.monotonic() > began + PATIENCE_S:
                return
            await asyncio.sleep(0.002)

    def _lay_out(self) -> bool:
        """Does now what Textual has left for its next frame, apart from mere painting. Was there any?"""
        if self._app._resize_event:
            self._app._check_resize()
            return True
        if self._app.animator._animations:  # a scroll is one, though it takes a single step
            self._app.animator()
            return True
        for screen in self._app.screen_stack:
            due = screen._layout_required or screen._scroll_required or screen._callbacks
            if due and screen.is_current:
                screen.call_later(screen._on_timer_update)
                return True
        return False
