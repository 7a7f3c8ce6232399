"""The summary of a saved log."""

from collections.abc import Iterator
from datetime import datetime

from rich.console import Group

from accelmon.common.text import counted
from accelmon.common.units import UNKNOWN, format_clock, format_number, format_quantity
from accelmon.metering.log_summary import Summary
from accelmon.metering.notes import counter_note
from accelmon.metering.tally import Tally
from accelmon.reports.blocks import Cell, Column, Note, Table
from accelmon.telemetry.metrics import LOAD, MEMORY, POWER, TEMPERATURE

_WHOLE = 0.98  # energy over less of the log than this says how much it covers
_MOST = 0.9


def _title(name: str, summary: Summary) -> str:
    title = f"{name}: {counted(summary.count, 'reading')}"
    if summary.has_clock and summary.count > 1:
        title += f" over {format_clock(summary.duration_s)}"
    if summary.start_time and "log-no-date" not in summary.doubts:
        title += f", from {datetime.fromtimestamp(summary.start_time):%Y-%m-%d %H:%M:%S}"
    return title


def _figures(tally: Tally, duration_s: float) -> list[str]:
    energy, _ = tally.energy.total()
    joules = format_quantity(energy.total if energy.seconds else None, "J")
    if 0 < energy.seconds < _WHOLE * duration_s:
        joules += f" in {format_clock(energy.seconds)}"
    peaks = [metric.text(tally.peaks.get(metric.key)) for metric in (LOAD, MEMORY, TEMPERATURE)]
    return [format_number(tally.mean(LOAD), "%", 1), *peaks, format_quantity(tally.mean(POWER), "W"), joules]


def _energy_note(summary: Summary) -> str | None:
    tallies = list(summary.tallies.values())
    if any(energy.seconds and source == "power" for energy, source in (t.energy.total() for t in tallies)):
        return "Energy is estimated from the power at each reading, and leaves out breaks in the log."
    if summary.untimed == summary.count and any(tally.means[POWER.key].seconds > 1 for tally in tallies):
        return "The log has no clock, so its length and energy are unknown."
    return None


def _gap_notes(summary: Summary) -> Iterator[str]:
    if 0 < summary.untimed < summary.count:
        yield (
            f"There is no time for {summary.untimed:,} of the readings, so the log's length is unknown. "
            "Each of those counts as a second in a mean, and adds no energy. A lone reading with a time "
            "counts only in the peaks, unless no other has that figure."
        )
    for (_, id), tally in summary.tallies.items() if summary.has_clock else ():
        if 0 < tally.seconds < _MOST * summary.duration_s - 1:
            share = f"{format_clock(tally.seconds)} of {format_clock(summary.duration_s)}"
            yield f"{id} was read for {share}, and its load and peaks leave out the rest."


def summary_view(name: str, summary: Summary, remark: str | None = None) -> Group:
    devices = sorted(summary.tallies, key=lambda device: device[0] or "")
    with_host = len({host for host, _ in devices}) > 1
    columns = [
        Column("Device"),
        Column("Name", spare=1),
        Column("Mean load", right=True),
        Column("Peak load", right=True),
        Column("Peak memory", right=True),
        Column("Peak temp", right=True, spare=3),
        Column("Mean power", right=True, spare=2),
        Column("Energy", right=True),
    ]
    table = Table(_title(name, summary), columns)
    for host, id in devices:
        names = [f"{host} {id}" if with_host else id, summary.names.get((host, id), UNKNOWN)]
        table.rows.append([*map(Cell, names + _figures(summary.tallies[host, id], summary.duration_s))])
    notes = [Note(text, "dim") for text in [_energy_note(summary)] if text]
    apart = (counter_note(id, tally) for (_, id), tally in summary.tallies.items())
    notes += [Note(text, "dim") for text in _gap_notes(summary)]
    notes += [Note(text, "warn") for text in [*apart, *summary.doubts.values(), remark] if text]
    return Group(table, *notes)
