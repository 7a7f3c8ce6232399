"""The devices' graphs and their time axes, kept from frame to frame since they change seldom."""

import time
from collections.abc import Callable, Hashable, Sequence

from accelmon.common.text import printable
from accelmon.common.units import format_span
from accelmon.metering.trace import Series
from accelmon.telemetry.metrics import Metric
from accelmon.telemetry.sample import lasting_name
from accelmon.tui.drawing.charts import Mark, ceiling_of, graph, hue_of, plot, time_axis
from accelmon.tui.drawing.lines import Line
from accelmon.tui.state.past import Past
from accelmon.tui.state.timeline import Timeline
from accelmon.tui.state.watchlist import Watched, Watchlist

_HOLDERS_FROM_S = 3600  # a span this long names who held each card, as any view of the past does


class Graphs:
    def __init__(self, watchlist: Watchlist) -> None:
        self.timeline = Timeline()
        self.marks: list[Mark] = []
        self.past: Past | None = None
        self.clock: Callable[[float], str] = self._time_of_day
        self.live = True
        self._watchlist = watchlist
        self._kept: dict[Hashable, tuple[float, list[Line]]] = {}
        self._view: object = None
        self._now = 0.0

    def _time_of_day(self, at: float) -> str:
        moment = time.localtime(at)
        today = moment[:3] == time.localtime(self._watchlist.now)[:3]
        return time.strftime("%H:%M:%S" if today else "%a %d %b %H:%M", moment)

    def begin_frame(self, shown: list[Watched]) -> None:
        timeline, self._now = self.timeline, self._watchlist.now
        view = timeline.span_s, timeline.end, self.marks, self._watchlist.since, shown, self.version
        if view != self._view or len(self._kept) > 8 * len(shown) + 16:
            self._kept, self._view = {}, view

    @property
    def version(self) -> int:
        return self.past.version if self.past else 0

    def _keep(self, key: Hashable, columns: int, make: Callable[[float, float], list[Line]]) -> list[Line]:
        """`make` takes the end and the step. A live graph ends on a whole second, to draw a column once."""
        step_s = self.timeline.step_s(columns)
        pace_s = min(1, step_s)
        moment = self._now // pace_s if self.live else self._watchlist.count
        kept = self._kept.get(key)
        if not kept or kept[0] != moment:
            newest = moment * pace_s - 0.001 if self.live else self._now
            end = newest if self.timeline.end is None else self.timeline.end
            kept = self._kept[key] = moment, make(end, step_s)
        return kept[1]

    def _series(self, watched: Watched, key: str, end: float, step_s: float, count: int) -> Series:
        sums = watched.history.columns(key, end, step_s, count)
        if self.past and (since := self._watchlist.since) is not None:
            name, first = lasting_name(watched.device), int(end // step_s) - count + 1
            if earlier := self.past.columns(name, key, step_s, first, count, since, self._now):
                sums = sums.join(earlier)
        return sums.series()

    def graph(
        self, watched: Watched, metric: Metric, columns: int, height: int, with_axis: bool
    ) -> list[Line]:
        def make(end: float, step_s: float) -> list[Line]:
            series = self._series(watched, metric.key, end, step_s, columns)
            ceiling = ceiling_of(metric, watched.device, max(series.peaks))
            if with_axis:
                return plot(series, metric, ceiling, height, watched.hue)
            return graph(series, ceiling, height, watched.hue, stacked=True)

        return self._keep((watched, metric.key, columns, height, with_axis), columns, make)

    def axis(self, columns: int, above: Sequence[Watched]) -> Line:
        """Under several graphs, a mark also names its cards."""

        def make(end: float, step_s: float) -> list[Line]:
            ends = f"-{format_span(step_s * columns)}", "now"
            if self.timeline.end is not None or not self.live:
                ends = ends[0], self.clock(end)
            ids = [watched.device["id"] for watched in above]
            marks = []
            for mark in [*self._holders(end - step_s * columns, end, step_s, above), *self.marks]:
                if used := [device for device in mark.devices if device in ids]:
                    named = mark._replace(label=f"{_together(used)} {mark.label}", ink=hue_of(used[0]))
                    marks.append(named if len(ids) > 1 else mark)
            return [time_axis(int(end // step_s) - columns + 1, step_s, columns, ends, marks)]

        return self._keep((columns, *above), columns, make)[0]

    def _holders(self, start: float, end: float, step_s: float, above: Sequence[Watched]) -> list[Mark]:
        """Those that are long enough to be named, with the longest on top."""
        if not self.past or (self.timeline.end is None and self.timeline.span_s < _HOLDERS_FROM_S):
            return []
        ids = {lasting_name(watched.device): watched.device["id"] for watched in above}
        marks = [
            Mark(held.start, held.end, printable(held.user or held.command or "someone"), (ids[held.device],))
            for held in self.past.holdings(start, end, self._now)
            if held.device in ids and held.end - held.start >= step_s
        ]
        return sorted(marks, key=lambda mark: (mark.end or 0) - mark.start)


def _together(devices: list[str]) -> str:
    """`nvidia:0,1`."""
    vendor = devices[0].rpartition(":")[0] + ":"
    return ",".join([devices[0], *(device.removeprefix(vendor) for device in devices[1:])])
