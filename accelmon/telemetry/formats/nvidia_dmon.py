"""`nvidia-smi dmon`, with any choice of columns."""

import re
from collections.abc import Iterator

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import Row, row_time, samples_from_rows, skip_short_row
from accelmon.telemetry.formats.values import Field, index, readings
from accelmon.telemetry.sample import Sample, new_device

_READINGS = (
    Field("utilization_percent", "sm"),
    Field("memory_activity_percent", "mem"),
    Field("sm_activity_percent", "smutil"),
    Field("tensor_activity_percent", "mmaact"),
    Field("pcie_received_bytes_per_s", "rxpci", "mbs"),
    Field("pcie_sent_bytes_per_s", "txpci", "mbs"),
    Field("memory_used_bytes", "fb", "mib"),
    Field("temperature_c", "gtemp"),
    Field("temperature_c", "temp"),
    Field("power_w", "pwr"),
    Field("clock_mhz", "pclk"),
    Field("corrected_errors", "sbecc"),
    Field("uncorrected_errors", "dbecc"),
)
_HEADER = re.compile(r'(?i)[\s"]*#[\s,;]*(?:(?:date|time)[\s,;]+){0,2}gpu[\s,;]+(?!pid)[a-z]')
_CELL = re.compile(r'[^\s,;#"]+')


def is_header(line: str) -> bool:
    return bool(_HEADER.match(line)) and any(field.name in _CELL.findall(line.lower()) for field in _READINGS)


def _stamp(row: dict[str, str]) -> str | None:
    return f"{row.get('date', '')} {row['time']}" if "time" in row else None


def _rows(lines: Lines) -> Iterator[Row]:
    header: list[str] = []
    for line in lines:
        cells = _CELL.findall(line.lower())
        row = dict(zip(header, cells, strict=False))
        number = index(row.get("gpu"))
        if is_header(line):
            header = cells
        elif number is not None and len(cells) == len(header):
            device = new_device(f"nvidia:{number}", "nvidia-smi", **readings(_READINGS, row.get))
            yield Row(device, row_time(_stamp(row), lines), line, lines.unended)
        elif cells and cells[0][0].isdigit():
            skip_short_row(lines, header)


def read(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_rows(lines), lines)
