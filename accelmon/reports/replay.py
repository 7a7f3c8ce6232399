"""The summary of a saved log."""

from datetime import datetime

from rich.console import Group

from accelmon.common.text import counted
from accelmon.common.units import UNKNOWN, format_bytes, format_clock, format_number, format_quantity
from accelmon.metering.log_summary import DeviceSummary, Summary
from accelmon.reports.blocks import Cell, Column, Note, Table

_WHOLE = 0.98  # energy over less of the log than this says how much it covers


def _title(name: str, summary: Summary) -> str:
    title = f"{name}: {counted(summary.count, 'reading')}"
    if summary.has_clock and summary.count > 1:
        title += f" over {format_clock(summary.duration_s)}"
    if summary.start_time and "log-no-date" not in summary.doubts:
        title += f", from {datetime.fromtimestamp(summary.start_time):%Y-%m-%d %H:%M:%S}"
    return title


def _row(device: DeviceSummary, with_host: bool, duration_s: float) -> list[Cell]:
    energy = format_quantity(device.energy.joules, "J")
    if device.energy.joules is not None and device.energy.covered_s < _WHOLE * duration_s:
        energy += f" in {format_clock(device.energy.covered_s)}"
    texts = (
        f"{device.host} {device.id}" if with_host else device.id,
        device.name or UNKNOWN,
        format_number(device.load.mean, "%", 1),
        format_number(device.load.peak, "%"),
        format_bytes(device.memory.peak),
        format_number(device.temperature.peak, "°C"),
        format_quantity(device.power.mean, "W"),
        energy,
    )
    return [Cell(text) for text in texts]


def _energy_note(summary: Summary, devices: list[DeviceSummary]) -> str | None:
    if any(device.energy.source == "power" for device in devices):
        return "Energy is estimated from the power at each reading, and leaves out breaks in the log."
    if not summary.has_clock and any(device.power.count > 1 for device in devices):
        return "The log has no clock, so its length and energy are unknown."
    return None


def summary_view(name: str, summary: Summary, remark: str | None = None) -> Group:
    devices = list(summary.devices.values())
    with_host = len({device.host for device in devices}) > 1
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
    devices.sort(key=lambda device: device.host or "")
    table.rows += [_row(device, with_host, summary.duration_s) for device in devices]
    notes = [Note(text, "dim") for text in [_energy_note(summary, devices)] if text]
    notes += [Note(text, "warn") for text in [*summary.doubts.values(), remark] if text]
    return Group(table, *notes)
