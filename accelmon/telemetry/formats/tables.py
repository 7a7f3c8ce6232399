"""Logs that have a row for each device: finding the rows, and grouping them into samples."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import CutShort, FormatError, is_garbled
from accelmon.telemetry.sample import Device, Sample

MAX_DEVICES = 10_000

_DIGIT = re.compile(r"\d")


class Row(NamedTuple):
    device: Device
    time: float | None
    ending: str = ""  # its last cell; or the whole line, where lines have one width
    unended: bool = False
    host: str | None = None
    device_count: int | None = None  # where the row says, its sample need not wait for the next one


def _separator(header: str) -> str:
    return next((mark for mark in (";", "\t", "|") if header.count(mark) > header.count(",")), ",")


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    # A spreadsheet that expects another separator keeps the whole line in one quoted cell.
    return cells[0].split(separator) if len(cells) == 1 else cells


def header_cells(line: str) -> list[str]:
    """In lower case, without the empty columns at the end."""
    line = line.lstrip("# ")
    cells = [cell.strip().lower() for cell in _split(line, _separator(line))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def csv_rows(lines: Lines, is_header: Callable[[str], bool]) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's header and cells. The header is a new list each time that the log repeats it."""
    header: list[str] = []
    separator = ","
    for line in lines:
        if is_header(line):
            header, separator = header_cells(line), _separator(line)
            continue
        cells = _split(line, separator)
        if any(cells[len(header) :]):
            cells = line.split(", ")  # nvidia-smi's own separator, around decimal commas
        elif separator == "\t" and len(cells) > 1 and not lines.unended:
            cells += [""] * (len(header) - len(cells))  # trimmed with the line's end
        if len(cells) >= len(header) and not any(cells[len(header) :]):
            if _DIGIT.search(line) or "[" in line:
                yield header, cells[: len(header)]
        elif lines.unended or (separator in line and _DIGIT.search(line)):
            skip_short_row(lines, header)


def _cut_line(lines: Lines) -> CutShort:
    return CutShort(f"its last line, {lines.number}, is cut short.")


def skip_short_row(lines: Lines, header: list[str]) -> None:
    if lines.unended:
        raise _cut_line(lines)
    lines.skip(f"does not have the {len(header)} cells of its header")


def note_garbled(unread: Iterable[str], lines: Lines) -> None:
    """`unread` are the cells that gave no reading."""
    for cell in filter(is_garbled, unread):
        lines.note(
            "log-damaged",
            f"Line {lines.number}: {cell.strip()[:40]!r} is not a number, so it reads as unknown, "
            "as do any more like it.",
        )


def row_time(cell: str | None, lines: Lines) -> float | None:
    """From the row's own cell if it has one."""
    if cell is None:
        return lines.take_time()
    time = parse_time(cell.strip())
    if time is None:
        lines.note(
            "log-time",
            f"Line {lines.number}: {cell.strip()[:40]!r} is not one certain date and time, so the time is "
            "unknown. If a spreadsheet rewrote it, use the original, or the form 2025-01-31 23:59:59.000.",
        )
    return time


def _looks_cut(cell: str, before: str) -> bool:
    """A line with no end may be whole. `2` after `28`, or `12 M` after `12 MiB`, is taken not to be."""
    cell, before = cell.strip(), before.strip()
    return len(cell) < len(before) and (cell[-1:].isdigit() or cell[-1:] != before[-1:])


def samples_from_rows(rows: Iterable[Row], lines: Lines) -> Iterator[Sample]:
    """A sample ends when a device comes round again. A last one that lacks devices is left out."""
    group: dict[str, Row] = {}
    previous: dict[str | None, dict[str, Row]] = {}  # by host
    host = cut = None

    def finish() -> Sample:
        nonlocal group
        done, group = list(group.values()), {}
        previous[host] = {row.device["id"]: row for row in done}
        return lines.sample([row.device for row in done], done[0].time, host)

    try:
        for row in rows:
            id = row.device["id"]
            if group and (id in group or row.host != host):
                yield finish()
            host = row.host
            before = previous.get(host, {}).get(id) if row.unended else None
            if before and _looks_cut(row.ending, before.ending):
                raise _cut_line(lines)
            group[id] = row
            if len(group) > MAX_DEVICES:
                raise FormatError(f"it has more devices than the limit of {MAX_DEVICES:,}.")
            if len(group) == row.device_count:
                yield finish()
    except CutShort as error:
        cut = error
    if group and group.keys() < previous.get(host, {}).keys():
        raise cut or CutShort("its last reading lacks some of the devices.")
    if group:
        yield finish()
    if cut:
        raise cut
