"""Who holds each device."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from textual.binding import Binding

from accelmon.common.errors import AccelmonError
from accelmon.common.units import UNKNOWN
from accelmon.reports.blocks import Cell
from accelmon.reports.processes import PROCESS_COLUMNS, process_row
from accelmon.telemetry.sample import Process
from accelmon.telemetry.signals import SIGNALS, send_signal, why_no_signal
from accelmon.tui.dialogs.menu import Menu
from accelmon.tui.drawing.lines import Line, cut
from accelmon.tui.panes.pane import TablePane
from accelmon.tui.state.watchlist import Watched

_EFFECTS = {"TERM": "ask it to end", "INT": "interrupt it, as Ctrl-C does", "KILL": "end it at once"}


class Held(NamedTuple):
    watched: Watched
    process: Process


_ORDERS: dict[str, Callable[[Process], float | str]] = {
    "device": lambda process: 0,
    "memory": lambda process: -(process["memory_bytes"] or 0),
    "cpu": lambda process: -(process["cpu_percent"] or 0),
    "pid": lambda process: process["pid"],
    "user": lambda process: process["user"] or "~",
    "command": lambda process: process["command"] or "~",
}


class ProcessesPane(TablePane):
    HEADING = "Processes"
    COLUMNS = PROCESS_COLUMNS
    BINDINGS = [
        Binding("enter", "open", "measure", tooltip="Measure the process, without disturbing it"),
        Binding("s", "sort", "sort", tooltip="Sort processes by the next column"),
        Binding("k", "signal", "signal", tooltip="Send the process a signal"),
    ]

    def __init__(self, label: Callable[[Watched], str]) -> None:
        super().__init__("processes")
        self.attach: Callable[[Process], None] | None = None
        self.job_of: Callable[[Process], str | None] = lambda process: None
        self._label = label
        self._devices: list[Watched] = []
        self._rows: list[Held] = []
        self._order = "device"
        self._takes = 0

    def take(self, devices: list[Watched]) -> None:
        """The cursor stays on its process, wherever that moves to."""
        chosen = self._chosen()
        self._devices = devices
        rows = [
            Held(watched, process) for watched in devices for process in watched.device["processes"] or ()
        ]
        self._rows = sorted(rows, key=lambda held: _ORDERS[self._order](held.process))
        for place, held in enumerate(self._rows):
            if chosen and (held.watched, held.process["pid"]) == (chosen.watched, chosen.process["pid"]):
                self.cursor = place
        self.action_move(0)
        self._takes += bool(rows or chosen)

    def _chosen(self) -> Held | None:
        return self._rows[self.cursor] if self._rows else None

    def count(self) -> int:
        return len(self._rows)

    def state(self) -> Hashable:
        return self._takes

    def wanted_height(self, width: int) -> int:
        return len(self._rows) + 3 if self._rows else 0

    def note(self) -> Line:
        return [(f"by {self._order}", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        lines = self.table(width, height)
        known = any(watched.device["processes"] is not None for watched in self._devices)
        empty = "No process holds a device." if known else "No device here reports its processes."
        return lines if self._rows else [[(empty, "muted")]]

    def cells(self, place: int) -> tuple[list[Cell], dict[str, str]]:
        watched, process = self._rows[place]
        if job := self.job_of(process):
            process = {**process, "command": f"● accelmon: {job}"}
        inks = {"device": watched.hue, "command": "accent" if job else "text"}
        return process_row(process, self._label(watched), longest=300), inks

    def action_sort(self) -> None:
        orders = list(_ORDERS)
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]
        self.take(self._devices)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.attach is not None or action not in ("open", "signal")

    def _certain(self) -> Held:
        """The chosen row, if its PID is certainly that process on this machine."""
        chosen = self._chosen()
        if chosen is None:
            raise AccelmonError("There is no process to choose.")
        if refusal := why_no_signal(chosen.process, chosen.watched.host):
            raise AccelmonError(refusal)
        return chosen

    def action_open(self) -> None:
        if self.attach:
            self.attach(self._certain().process)

    def action_signal(self) -> None:
        watched, process = self._certain()
        pid = process["pid"]

        def send(name: str) -> None:
            send_signal(process, watched.host, name)
            self.app.say(f"Sent SIG{name} to {pid}.")

        choices = {f"SIG{name:<5} {_EFFECTS[name]}": partial(send, name) for name in SIGNALS}
        who = f"{pid}, of {process['user'] or 'an unknown user'}: {cut(process['command'] or UNKNOWN, 200)}"
        self.app.push_screen(Menu("Send a signal?", {"Send nothing": None, **choices}, who))
