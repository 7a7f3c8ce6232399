"""What each user holds now, summed over their processes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from accelmon.common.units import UNKNOWN, format_bytes, format_number
from accelmon.reports.blocks import Cell, Column, Table
from accelmon.reports.monitoring.processes import wasted_s
from accelmon.telemetry.sample import Process

_COLUMNS = [
    Column("user", wrap_at=16),
    *(Column(title, right=True) for title in ("processes", "devices", "GPU mem", "idle")),
    Column("CPU", right=True, spare=2),
    Column("host mem", right=True, spare=1),
]


class Sum(NamedTuple):
    known: float | None
    is_whole: bool

    def text(self, write: Callable[[float], str] = format_bytes) -> str:
        """A `+` says that a part of it is not known."""
        return UNKNOWN if self.known is None else write(self.known) + "+" * (not self.is_whole)


def _sum(values: list[float | None]) -> Sum:
    known = [value for value in values if value is not None]
    return Sum(sum(known) if known else None, len(known) == len(values))


class Total(NamedTuple):
    user: str
    processes: int
    devices: int
    memory: Sum
    idle_memory: Sum | None  # of those that are said to be idle, if any is
    cpu: Sum
    host_memory: Sum


def totals(held: Iterable[tuple[str, str, Process]]) -> list[Total]:
    """From the host, the device and each process on it. Whoever holds the most memory is first."""
    by_user = defaultdict(list)
    for each in held:
        by_user[each[2]["user"] or "unknown"].append(each)
    found = []
    for user, rows in by_user.items():
        once = {
            (host, process["pid"]): process for host, _, process in rows
        }.values()  # on however many cards
        idle: list[float | None] = [process["memory_bytes"] for _, _, process in rows if wasted_s(process)]
        found.append(
            Total(
                user,
                len(once),
                len({(host, device) for host, device, _ in rows}),
                _sum([process["memory_bytes"] for _, _, process in rows]),
                _sum(idle) if idle else None,
                _sum([process["cpu_percent"] for process in once]),
                _sum([process["host_memory_bytes"] for process in once]),
            )
        )
    return sorted(found, key=lambda total: (-(total.memory.known or 0), total.user))


def totals_table(users: Iterable[Total]) -> Table:
    table = Table("", _COLUMNS)
    for total in users:
        counts = (total.user, f"{total.processes:,}", str(total.devices), total.memory.text())
        idle = Cell(total.idle_memory.text(), "warn") if total.idle_memory else Cell()
        host = (total.cpu.text(lambda percent: format_number(percent, "%")), total.host_memory.text())
        table.rows.append([*map(Cell, counts), idle, *map(Cell, host)])
    return table
