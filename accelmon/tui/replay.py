"""A saved log, in the monitor's panes."""

import time
from collections.abc import Hashable, Iterator

from textual import events
from textual.binding import Binding

from accelmon.common.text import printable
from accelmon.common.units import format_clock
from accelmon.reports.replay import summary_view
from accelmon.telemetry.sample import Sample
from accelmon.tui.board import Board
from accelmon.tui.dialogs.viewer import Viewer
from accelmon.tui.drawing.charts import gauge
from accelmon.tui.drawing.lines import DOT, Line, width_of
from accelmon.tui.drawing.renderables import rendered, wrapped
from accelmon.tui.panes.pane import Pane
from accelmon.tui.playback.player import Replay
from accelmon.tui.readings import Readings

_SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 100, 300, 1000)


def replayed(replay: Replay, readings: Readings) -> Iterator[Sample]:
    """After a seek, the graphs hold nothing from before it."""
    seeks = replay.seeks
    for sample in replay:
        if replay.seeks != seeks:
            seeks = replay.seeks
            readings.forget_history()
        yield sample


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


class ReplayBoard(Board):
    BINDINGS = [
        Binding("space", "play", "play/pause", tooltip="Pause the replay, or play on"),
        Binding("left", "seek(-1)", "back", tooltip="Go back 10 s, times the speed"),
        Binding("right", "seek(1)", "on", tooltip="Go on 10 s, times the speed"),
        Binding("less_than_sign,comma", "speed(-1)", "slower", tooltip="Play slower"),
        Binding("greater_than_sign,full_stop", "speed(1)", "faster", tooltip="Play faster"),
        Binding("i", "summary", "summary", tooltip="Sum up the whole log: load, memory and energy"),
        Binding("0", "jump(0)", show=False, tooltip="Go to the start of the log; 1 to 9 go to each tenth"),
        *(Binding(str(tenth), f"jump({tenth / 10})", system=True) for tenth in range(1, 10)),
        Binding("dollar_sign", "jump(1)", show=False, tooltip="Go to the end of the log"),
    ]

    def __init__(self, readings: Readings, replay: Replay) -> None:
        super().__init__(readings)
        self._replay = replay
        self.panes.append(PlayerPane(replay))
        self.devices.live = False
        self.devices.clock = self._clock

    def _clock(self, at: float) -> str:
        if self._replay.has_clock:
            return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
        return format_clock(at - self._replay.start_time)

    def action_play(self) -> None:
        self._replay.toggle_pause()

    def _seek(self, position_s: float) -> None:
        self.devices.timeline.end = None
        self._replay.lead_in_s = max(300, 2 * self.devices.timeline.span_s)
        self._replay.seek(position_s)

    def action_seek(self, direction: int) -> None:
        self._seek(self._replay.position_s + direction * 10 * self._replay.speed)

    def action_jump(self, share: float) -> None:
        self._seek(share * self._replay.duration_s)

    def action_speed(self, steps: int) -> None:
        place = _SPEEDS.index(self._replay.speed) + steps
        self._replay.set_speed(_SPEEDS[min(len(_SPEEDS) - 1, max(0, place))])

    def action_summary(self) -> None:
        self.app.push_screen(Viewer("Summary", self._summary, live=True))

    def _summary(self, width: int) -> list[Line]:
        replay = self._replay
        loading = None if replay.loaded else "Still reading: this is the log so far."
        return rendered([summary_view(replay.name, replay.summary, replay.fault or loading)], width)
