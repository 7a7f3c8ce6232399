"""`accelmon watch` and `watch --csv`."""

from collections.abc import Iterable, Iterator
from typing import get_args

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import (
    Row,
    csv_rows,
    header_cells,
    note_garbled,
    row_time,
    samples_from_rows,
    skip_short_row,
)
from accelmon.telemetry.formats.values import Field, number, readings, text, ungrouped
from accelmon.telemetry.metrics import METRICS
from accelmon.telemetry.sample import Sample, Status, new_device

_READINGS = [Field(key, key) for key in METRICS]
_PLAIN_READINGS = (
    Field("utilization_percent", "load%"),
    Field("memory_used_bytes", "usedmib", "mib"),
    Field("memory_total_bytes", "totalmib", "mib"),
    Field("temperature_c", "tempc"),
    Field("power_w", "watts"),
    Field("clock_mhz", "mhz"),
)


def is_csv_header(line: str) -> bool:
    cells = header_cells(line) if "_" in line else []
    return "id" in cells and any(field.name in cells for field in _READINGS)


def _text(cell: str | None) -> str | None:
    return text(cell and cell.removeprefix("'"))  # which kept it from being a formula


def _row(row: dict[str, str], fields: Iterable[Field], ending: str, lines: Lines) -> Iterator[Row]:
    id, status = row.get("id", row.get("device", "")).strip(), row.get("status", "ok").strip()
    if not (id == "cpu" or ":" in id) or status not in get_args(Status):
        lines.skip("is not a reading")
        return
    device = new_device(
        id,
        _text(row.get("source")) or "accelmon",
        status=status,
        age_s=number(row.get("age_s")) or 0.0,
        throttle=row.get("throttle", "").split() or None,
        **{key: _text(row.get(key)) for key in ("name", "uuid", "pci") if key in row},
        **readings((field for field in fields if field.name in row), row.get),
    )
    note_garbled((row[name] for key, name, _ in fields if row.get(name) and device.get(key) is None), lines)
    yield Row(device, row_time(row.get("time"), lines), ending, lines.unended, _text(row.get("host")))


def _csv_rows(lines: Lines) -> Iterator[Row]:
    for header, cells in csv_rows(lines, is_csv_header):
        yield from _row(dict(zip(header, ungrouped(cells), strict=True)), _READINGS, cells[-1], lines)


def read_csv(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_csv_rows(lines), lines)


def is_plain_header(line: str) -> bool:
    return line.split(maxsplit=4)[:4] == ["time", "device", "status", "load%"]


def _plain_rows(lines: Lines) -> Iterator[Row]:
    header: list[str] = []
    for line in lines:
        cells = line.split()
        if is_plain_header(line):
            header = line.lower().split()
        elif not line[0].isdigit():  # a problem, from stderr
            continue
        elif len(cells) == len(header):
            yield from _row(dict(zip(header, cells, strict=True)), _PLAIN_READINGS, line, lines)
        else:
            skip_short_row(lines, header)


def read_plain(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_plain_rows(lines), lines)
