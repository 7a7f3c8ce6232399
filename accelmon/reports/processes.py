"""Who holds each card, as a table: for a snapshot and for the screen."""

from accelmon.common.units import UNKNOWN, format_bytes, format_number
from accelmon.reports.blocks import Block, Cell, Column, Table
from accelmon.telemetry.sample import Process, Sample

PROCESS_COLUMNS = [
    Column("PID", right=True),
    Column("user", spare=1, wrap_at=12),
    Column("device"),
    Column("GPU memory", right=True),
    Column("GPU", right=True, spare=3, reserve=4),
    Column("CPU", right=True, spare=2, reserve=4),
    Column("command", wrap_at=16),
]


def process_row(process: Process, device: str, longest: int = 120) -> list[Cell]:
    command = process["command"] or UNKNOWN
    return [
        Cell(str(process["pid"]), "dim"),
        Cell(process["user"] or UNKNOWN),
        Cell(device),
        Cell(format_bytes(process["memory_bytes"])),
        Cell(format_number(process["utilization_percent"], "%")),
        Cell(format_number(process["cpu_percent"], "%")),
        Cell(command if len(command) <= longest else f"{command[: longest - 3]}..."),
    ]


def process_blocks(sample: Sample) -> list[Block]:
    table = Table("Processes", PROCESS_COLUMNS)
    for device in sample["devices"]:
        for process in sorted(device["processes"] or (), key=lambda p: -(p["memory_bytes"] or 0)):
            table.rows.append(process_row(process, device["id"]))
    return [table] if table.rows else []
