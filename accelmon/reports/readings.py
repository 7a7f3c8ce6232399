"""Samples as a snapshot's tables, and as the lines that `watch` prints."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, cast

from accelmon.common.text import counted, printable
from accelmon.common.units import UNKNOWN, format_bytes, format_clock, format_number
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.reports.exchange.spreadsheet import csv_line
from accelmon.telemetry.metrics import METRICS
from accelmon.telemetry.sample import SLOWDOWNS, Device, Link, Sample, all_devices

_MIB = 2**20
_FIRST_KEYS = (
    *("id", "name", "uuid", "pci", "source", "status", "age_s", "utilization_percent", "memory_used_bytes"),
    *("memory_total_bytes", "temperature_c", "power_w", "power_limit_w", "clock_mhz", "energy_counter_j"),
    *("fan_percent", "throttle"),
)
_CSV_KEYS = tuple(dict.fromkeys([*_FIRST_KEYS, *METRICS]))
CSV_HEADER = csv_line(("time", "host", *_CSV_KEYS))
_LINE = "{:<23} {:<9} {:<6} {:>5} {:>7} {:>8} {:>5} {:>5} {:>4}"
_LINE_HEADER = _LINE.format(
    "time", "device", "status", "load%", "usedMiB", "totalMiB", "tempC", "watts", "MHz"
)


def _local_time(sample: Sample) -> datetime | None:
    return None if sample["time"] is None else datetime.fromtimestamp(sample["time"])


def csv_lines(sample: Sample) -> Iterator[str]:
    moment = _local_time(sample)
    time = moment and moment.astimezone().isoformat(timespec="milliseconds")
    for device in all_devices(sample):
        values = cast(dict[str, Any], device) | {"throttle": " ".join(device["throttle"] or ())}
        yield csv_line((time, sample["host"], *(values[key] for key in _CSV_KEYS)))


def text_header(with_host: bool) -> str:
    return _LINE_HEADER + (" host" if with_host else "")


def text_lines(sample: Sample, with_host: bool) -> Iterator[str]:
    moment = _local_time(sample)
    time = moment.isoformat(timespec="milliseconds") if moment else UNKNOWN
    for device in all_devices(sample):
        memory = [
            None if m is None else m / _MIB
            for m in (device["memory_used_bytes"], device["memory_total_bytes"])
        ]
        power = device["power_w"]
        line = _LINE.format(
            time,
            device["id"],
            device["status"],
            *map(format_number, (device["utilization_percent"], *memory, device["temperature_c"])),
            format_number(power, decimals=1 if (power or 0) < 999 else 0),
            format_number(device["clock_mhz"]),
        )
        yield printable(f"{line} {sample['host']}" if with_host else line)


def _share(used: int | None, total: int | None) -> str:
    if total is None:
        return format_bytes(used)
    number, _, unit = format_bytes(used).partition(" ")
    whole = format_bytes(total)
    return f"{number}/{whole}" if whole.endswith(f" {unit}") else f"{format_bytes(used)}/{whole}"


def _power(device: Device) -> str:
    power, limit = device["power_w"], device["power_limit_w"]
    drawn = format_number(power, decimals=1 if (power or 0) < 10 else 0)
    if limit is not None:
        return f"{drawn}/{limit:.0f} W"
    return UNKNOWN if power is None else f"{drawn} W"


def _link(link: Link | None) -> str:
    if not link:
        return UNKNOWN
    now = f"Gen{format_number(link['generation'])} x{format_number(link['width'])}"
    best = f"Gen{format_number(link['max_generation'])} x{format_number(link['max_width'])}"
    return now if now == best or UNKNOWN in best else f"{now} of {best}"


def _notes(device: Device) -> Cell:
    if device["status"] != "ok":
        age = f" for {format_clock(device['age_s'])}" if device["age_s"] >= 1 else ""
        return Cell(device["status"] + age, "dim" if device["status"] == "asleep" else "bad")
    notes = list(device["throttle"] or ())
    for kind, count in (
        ("uncorrected", device["uncorrected_errors"]),
        ("corrected", device["corrected_errors"]),
    ):
        notes += [counted(count, f"{kind} error")] if count else []
    if device["memory_shared"]:
        notes.append("shared memory")
    if (
        device["gtt_total_bytes"] and device["memory_shared"] is not False
    ):  # a tool does not say if it is an APU
        notes.append(f"GTT {_share(device['gtt_used_bytes'], device['gtt_total_bytes'])}")
    if cores := device["core_limit"]:
        notes.append(f"{cores:g} core{'' if cores == 1 else 's'}")
    faulty = device["uncorrected_errors"] or SLOWDOWNS.intersection(notes)
    return Cell(", ".join(notes), "warn" if faulty else "dim")


def _device_rows(device: Device) -> Iterator[list[Cell]]:
    figures = (
        format_number(device["utilization_percent"], "%"),
        _share(device["memory_used_bytes"], device["memory_total_bytes"]),
        format_number(device["temperature_c"], "°C"),
        _power(device),
        format_number(device["clock_mhz"], " MHz"),
        format_number(device["fan_percent"], "%"),
        _link(device["pcie"]),
        device["source"],
    )
    yield [Cell(device["id"], "strong"), Cell(device["name"] or UNKNOWN), *map(Cell, figures), _notes(device)]
    for part in device["slices"] or ():
        memory = _share(part["memory_used_bytes"], part["memory_total_bytes"])
        cells = ["  slice", (part["name"] or UNKNOWN).removeprefix(f"{device['name']} "), "", memory]
        yield [Cell(text) for text in cells + [""] * (len(figures) - 1)]


def _devices(sample: Sample) -> Table:
    moment = _local_time(sample)
    title = "  ".join(
        filter(None, [sample["host"], moment.strftime("%Y-%m-%d %H:%M:%S") if moment else None])
    )
    columns = [
        Column("device"),
        Column("name", wrap_at=18),
        *(Column(title, right=True) for title in ("load", "memory", "temp", "power")),
        Column("clock", right=True, spare=2),
        Column("fan", right=True, spare=3),
        Column("PCIe", spare=4),
        Column("source", spare=5),
        Column("", wrap_at=12),
    ]
    return Table(title, columns, [row for device in all_devices(sample) for row in _device_rows(device)])


def _processes(sample: Sample) -> Table:
    table = Table("Processes", [Column("PID", right=True), Column("user"), Column("device")])
    table.columns += [Column(title, right=True) for title in ("GPU memory", "GPU", "CPU")]
    table.columns.append(Column("command", wrap_at=20))
    for device in sample["devices"]:
        for process in sorted(device["processes"] or (), key=lambda p: -(p["memory_bytes"] or 0)):
            command = process["command"] or UNKNOWN
            cells = (
                str(process["pid"]),
                process["user"] or UNKNOWN,
                device["id"],
                format_bytes(process["memory_bytes"]),
                format_number(process["utilization_percent"], "%"),
                format_number(process["cpu_percent"], "%"),
                command if len(command) <= 120 else f"{command[:117]}...",
            )
            table.rows.append([Cell(text) for text in cells])
    return table


def snapshot_blocks(sample: Sample) -> list[Block]:
    blocks: list[Block] = [table for table in (_devices(sample), _processes(sample)) if table.rows]
    return blocks + [
        Note(p["message"], "dim" if p["code"] == "no-gpu" else "warn") for p in sample["problems"]
    ]
