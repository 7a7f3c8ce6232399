"""The line of tabs, and the line of keys."""

from collections.abc import Hashable, Sequence

from textual import events

from accelmon.tui.drawing.canvas import Canvas
from accelmon.tui.drawing.lines import Line, fit, joined, spread, width_of
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.keys import Key, hints
from accelmon.tui.panes.pane import Pane


class Tabs(Canvas):
    def __init__(self, panes: Sequence[Pane]) -> None:
        super().__init__("tabs")
        self._panes = panes
        self._each = 1

    def draw(self, width: int, height: int) -> list[Line]:
        self._each = max(1, min(12, width // len(self._panes)))
        line = [
            (
                pane.HEADING[: self._each - 1].center(self._each),
                "accent bold on-selection" if pane.current else "muted",
            )
            for pane in self._panes
        ]
        return [fit(line, width)]

    def on_click(self, event: events.Click) -> None:
        for pane in self._panes[event.x // self._each :][:1]:
            self.shell.board.go_to(pane)


class Footer(Canvas):
    """The keys that matter in the pane with the focus, or for a while something that the user should know."""

    def __init__(self) -> None:
        super().__init__("footer")
        self._spots: list[tuple[int, int, Key]] = []

    def state(self) -> Hashable:
        return self.shell.notice

    def wanted_height(self, width: int) -> int:
        return max(1, min(4, self.app.size.height // 5, len(self._notice(width))))

    def _notice(self, width: int) -> list[Line]:
        notice = self.shell.notice
        return wrapped(notice[0], width - 2, notice[1]) if notice else []

    def draw(self, width: int, height: int) -> list[Line]:
        self._spots = []
        if lines := self._notice(width):
            return [fit([(" ", "text"), *line], width) for line in (lines + [[]] * height)[:height]]
        *keys, help_key, quit_key = hints(self.screen)
        right = [*joined([_hint(help_key), _hint(quit_key)]), (" ", "text")]
        start = max(0, width - width_of(right))
        self._spots += [(start, start + 7, help_key), (start + 8, width, quit_key)]
        left: Line = []
        for key in keys:
            longer = [*left, ("  " if left else " ", "text"), *_hint(key)]
            if width_of(longer) < start - 1:
                self._spots.append((width_of(left), width_of(longer), key))
                left = longer
        return [spread(left, right, width), *[fit([], width)] * (height - 1)]

    async def on_click(self, event: events.Click) -> None:
        for start, stop, key in self._spots:
            if start <= event.x < stop:
                await self.app.run_action(key.binding.action, key.owner)


def _hint(key: Key) -> Line:
    return [(key.name, "accent bold"), (" " + key.binding.description, "muted")]
