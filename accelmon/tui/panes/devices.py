"""The live devices: a tile each where there is room, then two lines each, then one."""

from collections.abc import Hashable
from functools import partial

from textual.binding import Binding

from accelmon.common.text import counted, printable
from accelmon.reports.readings import all_facts
from accelmon.telemetry.metrics import LOAD, MEMORY, POWER, SM
from accelmon.telemetry.sample import Device, Problem, new_problem
from accelmon.tui.dialogs.dialog import Viewer
from accelmon.tui.dialogs.menu import Checklist
from accelmon.tui.drawing import figures
from accelmon.tui.drawing.charts import AXIS_WIDTH
from accelmon.tui.drawing.lines import DOT, Line, cell_len, facts, fit, joined, pad, restyled, wrapped
from accelmon.tui.panes.graphs import Graphs
from accelmon.tui.panes.pane import ListPane
from accelmon.tui.state.watchlist import Watched, Watchlist

_CALM = ("no-gpu", "starting", "connecting", "partial-view", "no-power")  # problems that are no fault
_RESUME = [(" p", "accent bold"), (" now", "muted")]
_GUTTER = 3
_LEAST_TILE = (50, 5)
_HEADING_WIDTH = 41
_LEAST_GRAPH = 18
_WIDE = 64  # room for a graph beside two lines of figures


def tile_columns(count: int, width: int, height: int) -> int | None:
    """The fewest columns that give tall graphs, else those that give the tallest. None if none fit."""
    choices = range(1, min(count, (width + _GUTTER) // (_LEAST_TILE[0] + _GUTTER)) + 1)
    heights = {columns: min(10, height // -(-count // columns)) for columns in choices}
    best = max(heights, key=lambda columns: heights[columns], default=None)
    return best if best and heights[best] >= _LEAST_TILE[1] else None


def _rows_each(shown: list[Watched], height: int) -> int:
    """The cards come first: the CPU, if it is last, makes do with what they leave."""
    if len(shown) > 2 and shown[-1].device["id"] == "cpu":
        return (height - 1) // (len(shown) - 1) if height < 4 * len(shown) else height // len(shown)
    return height // len(shown)


class DevicesPane(ListPane):
    HEADING = "Devices"
    BINDINGS = [Binding("enter", "open", "details", tooltip="Show all that the device reports")]

    def __init__(self, watchlist: Watchlist) -> None:
        super().__init__("devices")
        self.watchlist = watchlist
        self.graphs = Graphs(watchlist)
        self.timeline = self.graphs.timeline
        self.allocated: set[str] = set()  # by Slurm
        self._hidden: set[Watched] = set()
        self._figures: dict[Watched, Device] = {}  # of the frame being drawn
        self._cell = (1, 1, 1)  # columns of devices, and the width and height of one

    def shown(self) -> list[Watched]:
        return [watched for watched in self.watchlist.devices if watched not in self._hidden]

    def count(self) -> int:
        return len(self.shown())

    def state(self) -> Hashable:
        return self.watchlist.count, self.watchlist.fault, frozenset(self.allocated), self.graphs.version

    def wanted_height(self, width: int) -> int:
        return 12 * self.count()

    def row_at(self, x: int, y: int) -> int | None:
        columns, width, height = self._cell
        return self.top + y // height * columns + min(columns - 1, max(0, x) // width)

    def heading(self) -> Line:
        if (end := self.timeline.end) is not None:  # in the title, where no lack of room leaves it out
            back = "" if (at := self.timeline.returns_at) is None else f" for {at - self.watchlist.now:.0f} s"
            return [(f" Graphs paused at {self.graphs.clock(end)}{back} ", "warning bold reverse"), *_RESUME]
        hosts = self.watchlist.hosts
        where = counted(len(hosts), "host") if len(hosts) > 1 else printable("".join(hosts))
        pace = f"every {self.watchlist.interval_s:g} s" if self.graphs.live and self.size.width > 70 else ""
        return joined([super().heading(), *([(text, "muted")] for text in (where, pace) if text)], DOT)

    def note(self) -> Line:
        hidden = [(f"{len(self._hidden)} hidden", "muted")] if self._hidden else []
        watts = [device["power_w"] for device in self._figures.values() if device["id"] != "cpu"]
        known = len(watts) > 1 and None not in watts and self.size.width > 70
        total = [(f"{sum(filter(None, watts)):5,.0f} W in {len(watts)} cards", "muted")] if known else []
        return joined([total, hidden, [(self.timeline.metric.label, "text")]], DOT)

    def body(self, width: int, height: int) -> list[Line]:
        shown = self.shown()
        self._figures = {watched: watched.smoothed() for watched in shown}
        self.action_move(0)
        notes = self._problems(width, max(1, min(height // 4, height - len(shown) - 1)) * (height > 2))
        if not shown:
            waiting = "Every device is hidden: press v." if self._hidden else "Waiting for the first reading…"
            return self._problems(width, height) or [[(waiting, "muted")]]
        self.graphs.begin_frame(shown)
        height -= len(notes)
        if columns := tile_columns(len(shown), width, height):
            lines = self._tiles(shown, columns, width, height)
        elif width < _WIDE and height > 2 * len(shown):
            lines = self._stack(shown, width, height)
        else:
            lines = self._rows(shown, width, height)
        return lines + [[]] * (height - len(lines)) + notes

    def _all_problems(self) -> list[Problem]:
        problems, fault = self.watchlist.problems(), self.graphs.past and self.graphs.past.fault
        if fault and all(problem["code"] != "history" for problem in problems):
            problems.append(new_problem("history", fault))
        return problems

    def _problems(self, width: int, room: int) -> list[Line]:
        problems = self._all_problems()
        lines: list[Line] = []
        for problem in problems[:room]:
            calm, message = problem["code"] in _CALM, problem["message"]
            lines += wrapped(message, width, "dim") if calm else wrapped(f"! {message}", width, "warn")
        if room and (len(lines) > room or len(problems) > room):
            more = " … enter for more" if self.current else " …"
            return [*lines[: room - 1], [*fit(lines[room - 1], max(0, width - len(more))), (more, "muted")]]
        return lines

    def _label(self, watched: Watched, chosen: bool, width: int = 0) -> Line:
        text = self.watchlist.label(watched)
        badge = " ◆" if watched.device["id"] in self.allocated else ""
        label = [(pad(text + badge, width) if width else text + badge, f"{watched.hue} bold")]
        return restyled(label, "on-selection") if chosen and self.current else label

    def _tiles(self, shown: list[Watched], columns: int, width: int, height: int) -> list[Line]:
        down = -(-len(shown) // columns)
        each_width, each_height = (width + _GUTTER) // columns, height // down
        self._cell = columns, each_width, each_height
        self.in_view(0, height)
        lines: list[Line] = []
        for first in range(0, len(shown), columns):
            places = range(first, min(len(shown), first + columns))
            tiles = []
            for place in places:
                room = each_width - _GUTTER
                if place == places[-1]:  # it takes the place of those that its row lacks
                    room += (columns - len(places)) * each_width
                rows = height - len(lines) if places.stop == len(shown) else each_height
                tiles.append(self._tile(shown[place], place == self.cursor, room, rows))
            lines += [joined(parts, (" " * _GUTTER, "text")) for parts in zip(*tiles, strict=True)]
        return lines

    def _tile(self, watched: Watched, chosen: bool, width: int, height: int) -> list[Line]:
        device = self._figures[watched]
        lines = figures.heading(device, self._label(watched, chosen), watched.hue, width)
        if height >= 8 or device["core_utilization_percent"]:
            extras = figures.extras(device, watched.hue, width, height // 4, lines[0])
            lines += [fit(line, width) for line in extras]
        columns, room = width - AXIS_WIDTH, height - len(lines) - 1
        # A tall tile has room for small graphs of other readings too.
        others = [
            m for m in (LOAD, SM, MEMORY, POWER) if m != self.timeline.metric and m.of(device) is not None
        ]
        others, small = others[: max(0, room - 6) // 5], max(2, room // 7)
        margin = (" " * AXIS_WIDTH, "text")
        lines += self.graphs.graph(
            watched, self.timeline.metric, columns, room - len(others) * (small + 1), True
        )
        lines.append([margin, *self.graphs.axis(columns, [watched])])
        for metric in others:
            lines.append([margin, (pad(metric.label, columns), "muted")])
            lines += self.graphs.graph(watched, metric, columns, small, True)
        return lines

    def _label_width(self, shown: list[Watched], width: int) -> int:
        longest = max(cell_len(self.watchlist.label(watched)) for watched in shown)
        return min(width // 2, longest) + 2 * bool(self.allocated)

    def _row_width(self, room: int, beside_graph: bool = False) -> int:
        has_activity = any(SM.of(device) is not None for device in self._figures.values())
        return figures.row_width(room - _LEAST_GRAPH * beside_graph, has_activity)

    def _stack(self, shown: list[Watched], width: int, height: int) -> list[Line]:
        """For a few devices in a small pane: a line of figures each, over a graph of the whole width."""
        label_width, each = self._label_width(shown, width), _rows_each(shown, height - 1)
        self._cell = 1, width, each
        self.in_view(0, height)
        lines: list[Line] = []
        for place, watched in enumerate(shown):
            row = figures.row(self._figures[watched], watched.hue, self._row_width(width - label_width - 1))
            lines.append([*self._label(watched, place == self.cursor, label_width), (" ", "text"), *row])
            if rows := min(each - 1, height - 1 - len(lines)):
                lines += self.graphs.graph(watched, self.timeline.metric, width, rows, False)
        return [*lines, self.graphs.axis(width, shown)]

    def _rows(self, shown: list[Watched], width: int, height: int) -> list[Line]:
        label_width = self._label_width(shown, width)
        height -= (has_axis := height > 3)
        each = min(4, _rows_each(shown, height)) if width >= _WIDE and height >= len(shown) else 1
        self._cell = 1, width, each
        figures_width = self._row_width(width - label_width - 1, beside_graph=True)
        name_width = 18 if width - label_width - figures_width > 60 else 0
        text_width = label_width + 1 + name_width + figures_width
        if each > 1:
            text_width = max(_HEADING_WIDTH, min(62, width // 2))
            name_width, figures_width = 0, figures.row_width(text_width - label_width - 1, False)
        columns = width - text_width - 1
        lines: list[Line] = []
        places = self.around(self.cursor, len(shown), len(shown) if each > 1 else height)
        for place in places:
            watched, rows = shown[place], min(each, height - len(lines))
            device = self._figures[watched]
            label = self._label(watched, place == self.cursor, label_width if rows == 1 else 0)
            if rows > 1:
                text = figures.heading(device, label, watched.hue, text_width)
                text += [fit([], text_width)] * (rows - 2)
            else:
                name = (
                    " " + pad(figures.short_name(device["name"]), name_width - 1) + " " if name_width else " "
                )
                text = [
                    fit(
                        [*label, (name, "muted"), *figures.row(device, watched.hue, figures_width)],
                        text_width,
                    )
                ]
            metric = self.timeline.metric
            drawn = self.graphs.graph(watched, metric, columns, rows, False) if columns > 3 else [[]] * rows
            lines += [[*left, (" ", "text"), *right] for left, right in zip(text, drawn, strict=True)]
        if has_axis and columns > 3:
            lines.append(
                [
                    (" " * (text_width + 1), "text"),
                    *self.graphs.axis(columns, [shown[place] for place in places]),
                ]
            )
        return lines

    def action_open(self) -> None:
        watched = next(iter(self.shown()[self.cursor :]), None)
        title = self.watchlist.label(watched) if watched else "Problems"
        self.app.push_screen(Viewer(title, partial(self._describe, watched), live=True))

    def _describe(self, watched: Watched | None, width: int) -> list[Line]:
        """All that it reports, and every problem in full."""
        lines = facts(all_facts(watched.device).items(), width) if watched else []
        if watched and watched.device["core_utilization_percent"]:
            lines += [[], *figures.extras(watched.device, watched.hue, width, room=1000, above=[])]
        for problem in self._all_problems():
            lines += [[], *wrapped(problem["message"], width, "warn")]
        return lines or [[("None.", "muted")]]

    def next_metric(self) -> None:
        self.timeline.next_metric(lambda metric: any(w.history.has(metric.key) for w in self.shown()))

    def choose_devices(self) -> None:
        devices = self.watchlist.devices

        def hide(places: set[int]) -> None:
            self._hidden = {devices[place] for place in places}

        names = [f"{self.watchlist.label(w)}  {figures.short_name(w.device['name'])}" for w in devices]
        hidden = {devices.index(watched) for watched in self._hidden}
        self.app.push_screen(Checklist("Devices to show", names, hidden, hide))
