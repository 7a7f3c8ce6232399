"""Logs that have a row for each device: finding the rows, and grouping them into samples."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.stamps import stamped
from accelmon.telemetry.formats.values import CutShort, FormatError, is_a_loss
from accelmon.telemetry.sample import Device, Sample

MAX_DEVICES = 10_000
ROUND_GAP_S = 0.25  # the rows of one round of the cards are closer than this
LACKS_DEVICES = "its last reading lacks some of the devices."

_SHORTEST_STAMP = len("0:00:00 ")
_BARE_LIST = re.compile(r"\[[^][,]*,")
_END_OF_TIME = re.compile(r" *(?:[AP]M *)?[,;\t]")
_DIGIT = re.compile(r"\d")
_SPACED_ROW = re.compile(r"\s*\d[\d:.T-]*(?:\s|$)")


class Row(NamedTuple):
    device: Device
    time: float | None
    ending: str = ""  # its last cell; or the whole line, where lines have one width
    unended: bool = False
    host: str | None = None
    device_count: int | None = None  # where the row says, its sample need not wait for the next one
    line: int = 0
    opens: bool = False  # a header or a line of `date` stands before it


def separator_of(header: str) -> str:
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
    cells = [cell.strip().lower() for cell in _split(line, separator_of(line))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _with_whole_lists(cells: list[str]) -> list[str]:
    """An older amd-smi leaves a list such as `[0, 0]` unquoted."""
    joined: list[str] = []
    depth = 0
    for cell in cells:
        joined += [] if depth > 0 else [cell]
        depth += cell.count("[") + cell.count("{") - cell.count("]") - cell.count("}")
    return joined


def is_row_of(header: str, line: str) -> bool:
    """Whether the line has the look of a row under this header."""
    separator = separator_of(header)
    if separator not in header:
        return bool(_SPACED_ROW.match(line))
    return _cells(line, len(header_cells(header))) is not None and bool(_DIGIT.search(line))


def _cells(line: str, count: int) -> list[str] | None:
    """By whichever separator gives that many."""
    if line.lstrip().startswith("|"):  # a box of some tool's table
        return None
    for separator in (";", "\t", ",", ", ", "|"):
        cells = _split(line, separator) if len(separator) == 1 else line.split(separator)
        if len(cells) >= count and not "".join(cells[count:]).strip():
            return cells[:count]
    return None


def _words(line: str) -> list[str]:
    """Spaces part the cells only where nothing else does."""
    return [line] if ", " in line else line.split()


def _may_be_stamped(cell: str, heading: str) -> bool:
    """Quick to rule out the rows that a tool wrote by itself, whose times have no dash."""
    return "-" in cell if heading == "timestamp" else len(cell) >= _SHORTEST_STAMP


def _stamped_cells(line: str, header: list[str], before: list[str], lines: Lines) -> list[str] | None:
    """Of a row from `echo "$(date) $(nvidia-smi ...)"`, which stamps only the first card's.

    `before` is the row before.
    """
    stamp, count = stamped(line), len(header)
    if header[0] != "timestamp":
        if not stamp or stamp.style[1].strip(" ]):-") or not (cells := _cells(stamp.rest, count)):
            return None
        lines.set_time(stamp.time)
        return cells
    if stamp and stamp.style[1] == " " and _END_OF_TIME.match(stamp.rest):
        return None
    if stamp:
        cells = _cells(stamp.rest, count - 1) or _words(stamp.rest)
        return [stamp.time, *cells] if len(cells) == count - 1 else None
    # A lone cell, or one with a colon, may be what is left of a time.
    if before and count > 2 and (cells := _cells(line, count - 1)) and ":" not in cells[0]:
        is_scripts = "/" not in before[0] and stamped(f"{before[0]},")  # nvidia-smi stamps every row
        return [before[0], *cells] if is_scripts else None
    return None


def named_rows(
    lines: Lines, header: list[str], on_header: Callable[[list[str]], None]
) -> Iterator[tuple[list[str], list[str]]]:
    """As `csv_rows`, under a header that the user gave. It is a new list after each of the log's own."""
    before: list[str] = []
    for line in lines:
        cells = _stamped_cells(line, header, before, lines) or _cells(line, len(header)) or _words(line)
        if line.startswith("#") or not any(
            cell.strip(' "')[:1].isdigit() or cell.strip().startswith("[") for cell in cells
        ):
            if len(cells) == len(header):
                header = header.copy()
                on_header(cells)
        elif len(cells) == len(header):
            before = cells
            yield header, cells
        elif lines.unended:
            raise cut_line()
        else:
            lines.skip(f"does not have the {len(header)} cells that --columns names")


def csv_rows(lines: Lines, is_header: Callable[[str], bool]) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's header and cells. The header is a new list each time that the log repeats it."""
    header: list[str] = []
    before: list[str] = []
    separator = ","
    for line in lines:
        if is_header(line):
            header, separator = header_cells(line), separator_of(line)
            continue
        cells = _split(line, separator)
        is_plain = not header or (len(cells) == len(header) and not _may_be_stamped(cells[0], header[0]))
        if is_plain and header and "[" not in line and line[:1].isdigit():  # nearly every row
            before = cells
            yield header, cells
            continue
        if not is_plain and (found := _stamped_cells(line, header, before, lines)):
            cells = found
        elif any(cells[len(header) :]) or ("[" in line and '"' not in line and _BARE_LIST.search(line)):
            cells = _with_whole_lists(cells)
            if len(cells) != len(header):
                cells = line.split(", ")  # nvidia-smi's own separator, around decimal commas
        elif separator == "\t" and len(cells) > 1 and not lines.unended:
            cells += [""] * (len(header) - len(cells))  # trimmed with the line's end
        if len(cells) >= len(header) and not any(cells[len(header) :]):
            if _DIGIT.search(line) or "[" in line:
                before = cells[: len(header)]
                yield header, before
        elif lines.unended or (separator in line and _DIGIT.search(line)):
            skip_short_row(lines, header)


def cut_line() -> CutShort:
    return CutShort("its last line is cut short.")


def skip_short_row(lines: Lines, header: list[str]) -> None:
    if lines.unended:
        raise cut_line()
    lines.skip(f"does not have the {len(header)} cells of its header")


def note_garbled(unread: Iterable[str], lines: Lines) -> None:
    """`unread` are the cells that gave no reading."""
    for cell in filter(is_a_loss, unread):
        lines.note(
            "log-damaged",
            f"Line {lines.number}: {cell.strip()[:40]!r} is not a number that its column can have, "
            "so it reads as unknown, as do any more like it.",
        )


def row_time(cell: str | None, lines: Lines) -> float | None:
    """From the row's own cell if it has one."""
    return lines.take_time() if cell is None else lines.time_of(cell.strip())


def _looks_cut(cell: str, before: str) -> bool:
    """A line with no end may be whole. `2` after `28`, or `12 M` after `12 MiB`, is taken not to be."""
    cell, before = cell.strip(), before.strip()
    return len(cell) < len(before) and (cell[-1:].isdigit() or cell[-1:] != before[-1:])


def _goes_back(last: Row, row: Row, order: dict[str, int]) -> bool:
    """Whether a round starts with a card that the last round lacked."""
    id, last_id = row.device["id"], last.device["id"]
    if (len(id), id) > (len(last_id), last_id):
        return False
    paused = row.time is not None and last.time is not None and row.time - last.time >= ROUND_GAP_S
    return paused or order[id] < order[last_id]


def samples_from_rows(rows: Iterable[Row], lines: Lines) -> Iterator[Sample]:
    """A sample ends when the devices come round again. A last one that lacks devices is left out."""
    group: dict[str, Row] = {}
    previous: dict[str | None, dict[str, Row]] = {}  # by host
    orders: dict[str | None, dict[str, int]] = {}  # by host, the order in which its devices first came
    host = cut = last = None

    def finish() -> Sample:
        nonlocal group
        done, group = list(group.values()), {}
        previous[host] = {row.device["id"]: row for row in done}
        return lines.sample([row.device for row in done], done[0].time, host)

    try:
        for row in rows:
            id = row.device["id"]
            order = orders.setdefault(row.host, {})
            order.setdefault(id, len(order))
            if group and last and (id in group or row.host != host or _goes_back(last, row, order)):
                yield finish()
            host, last = row.host, row
            before = previous.get(host, {}).get(id) if row.unended else None
            if before and _looks_cut(row.ending, before.ending):
                raise cut_line()
            group[id] = row
            if len(group) > MAX_DEVICES:
                raise FormatError(f"it has more devices than the limit of {MAX_DEVICES:,}.")
            if len(group) == row.device_count:
                yield finish()
    except CutShort as error:
        cut = error
    if group and group.keys() < previous.get(host, {}).keys():
        raise cut or CutShort(LACKS_DEVICES)
    if group:
        yield finish()
    if cut:
        raise cut
