"""Where a replay has got to."""

from collections.abc import Hashable

from textual import events

from accelmon.common.text import printable
from accelmon.common.units import format_clock
from accelmon.tui.drawing.charts import gauge
from accelmon.tui.drawing.lines import DOT, Line, width_of, wrapped
from accelmon.tui.panes.pane import Pane
from accelmon.tui.playback.player import Replay


class PlayerPane(Pane):
    HEADING = "Replay"

    def __init__(self, replay: Replay) -> None:
        super().__init__("job")
        self._replay = replay
        self._bar = range(0)

    def state(self) -> Hashable:
        replay = self._replay
        return replay.position_s, replay.duration_s, replay.loaded, replay.paused, replay.speed

    def heading(self) -> Line:
        return [*super().heading(), DOT, (printable(self._replay.name), "muted")]

    def wanted_height(self, width: int) -> int:
        return 2 + len(self.body(width - 4, 0))

    def body(self, width: int, height: int) -> list[Line]:
        replay = self._replay
        doing = "ended" if replay.ended else "paused" if replay.paused else f"▶ {replay.speed:g}×"
        left = [(f"{doing:<8}", "accent bold")]
        length = format_clock(replay.duration_s) + ("" if replay.loaded else "+")
        right = [(f"  {format_clock(replay.position_s):>{len(length)}}", "text"), (f" / {length}", "muted")]
        self._bar = range(10, 10 + max(1, width - width_of(left + right)))
        done = replay.position_s / replay.duration_s if replay.duration_s else 1
        line = [*left, *gauge(done, len(self._bar), "accent"), *right]
        return [line, *wrapped(replay.fault or "", width, "warn")]

    def on_click(self, event: events.Click) -> None:
        if event.y == 1 and event.x in self._bar:
            self._replay.seek(self._replay.duration_s * self._bar.index(event.x) / len(self._bar))
