"""`nvidia-smi --query-gpu=... --format=csv`, once or in a loop."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from accelmon.common.errors import UsageError
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import (
    Row,
    csv_rows,
    header_cells,
    named_rows,
    note_garbled,
    row_time,
    samples_from_rows,
    separator_of,
)
from accelmon.telemetry.formats.unlabelled import numbered_by_place
from accelmon.telemetry.formats.unread import NAME_COLUMNS
from accelmon.telemetry.formats.values import (
    Field,
    index,
    nest_link,
    pci_address,
    reading,
    text,
    throttle_from_states,
    throttle_reasons,
)
from accelmon.telemetry.sample import Device, Sample, new_device

_READINGS = (
    Field("utilization_percent", "utilization.gpu"),
    Field("memory_activity_percent", "utilization.memory"),
    Field("memory_used_bytes", "memory.used", "mib"),
    Field("memory_total_bytes", "memory.total", "mib"),
    Field("temperature_c", "temperature.gpu"),
    Field("power_w", "power.draw.instant"),
    Field("power_w", "power.draw"),
    Field("power_w", "power.draw.average"),
    Field("power_limit_w", "enforced.power.limit"),
    Field("power_limit_w", "power.limit"),
    Field("default_power_limit_w", "power.default_limit"),
    Field("clock_mhz", "clocks.current.graphics"),
    Field("clock_mhz", "clocks.current.sm"),
    Field("max_clock_mhz", "clocks.max.graphics"),
    Field("max_clock_mhz", "clocks.max.sm"),
    Field("fan_percent", "fan.speed"),
    Field("generation", "pcie.link.gen.gpucurrent"),
    Field("generation", "pcie.link.gen.current"),
    Field("max_generation", "pcie.link.gen.max"),
    Field("width", "pcie.link.width.current"),
    Field("max_width", "pcie.link.width.max"),
    Field("corrected_errors", "ecc.errors.corrected.volatile.total"),
    Field("uncorrected_errors", "ecc.errors.uncorrected.volatile.total"),
)
_LABELS = {"name": "name", "uuid": "uuid", "driver_version": "driver", "kmd_version": "driver"}
_THROTTLE = "clocks_event_reasons."
_ALIASES = {
    "gpu_name": "name",
    "gpu_uuid": "uuid",
    "gpu_bus_id": "pci.bus_id",
    "clocks.gr": "clocks.current.graphics",
    "clocks.sm": "clocks.current.sm",
    "clocks.max.gr": "clocks.max.graphics",
}
# What a live query asks for, of those that the driver has. Every driver takes the reasons' old name.
FIELDS = (
    *("index", "count", "name", "uuid", "pci.bus_id", "driver_version", "clocks_throttle_reasons.active"),
    *(field.name for field in _READINGS),
)
_TELLING = {*FIELDS, "memory.free"} - {"index", "count", "name", "uuid"}
_USED = {*FIELDS, *_LABELS, "timestamp"}
# nvidia-smi's other fields. Nearly all have a dot.
_OTHER_FIELD = re.compile(
    r"\w+(?:\.\w+)+|(?:gpu_)?serial|pstate|hostname|compute_cap|display_\w+|\w+_(?:mode|version|action|multiplier)"
)
_SKIPPED = ("", "-")
_NAMED_CARD = re.compile(r"(?i)\s*(?:card|gpu|cuda|device)[ :_]?(\d{1,4})\s*")
_LONE_CELL = re.compile(r"\s*(?:\d[\w.,:]*(?: \S+)?|\[[^]]*\])\s*")
_HEADER_HINT = re.compile(r"[._][a-zA-Z]{2}")  # quick to rule out the rows
_COLUMN = re.compile(r"(\S*?) ?(?:\[(.*)\])?")
_HEADED_UNIT = re.compile(r"[ \[(_°](b|[kmg]i?b|mw|ghz|f|%)[])]?$")
_LOST = re.compile(r"(?i)gpu is lost|gpu requires reset")

_text = lru_cache(maxsize=256)(text)


def _column(heading: str) -> tuple[str, str]:
    """The field's name as `_READINGS` has it, and the unit in the heading."""
    found = _COLUMN.fullmatch(heading[:100])
    name, unit = (found[1], found[2] or "") if found else (heading, "")
    name = name.replace("clocks_throttle_reasons.", _THROTTLE)
    return _ALIASES.get(name, name), unit.lower().replace(" ", "")


def is_header(line: str) -> bool:
    if not _HEADER_HINT.search(line) or "--query" in line:  # a script may echo its command
        return False
    return any(_column(cell)[0] in _TELLING for cell in header_cells(line))


def _strangers(headings: Iterable[str]) -> list[str]:
    names = (_column(heading)[0] for heading in headings)
    return [name for name in names if not (name in _USED or name in _SKIPPED or _OTHER_FIELD.fullmatch(name))]


def named_columns(names: str) -> list[str]:
    """The headings that --columns gives."""
    headings = [name.strip().lower() or "-" for name in names.split(",")]
    fields = [name for heading in headings if (name := _column(heading)[0]) not in _SKIPPED]
    readings = [field.name for field in _READINGS]
    if strangers := _strangers(headings):
        fault = f"{strangers[0]!r} is not a field of nvidia-smi"
    elif len(set(fields)) < len(fields):
        fault = "a field is named twice, and a row can only be of one card"
    elif not set(fields) & set(readings):
        fault = "none of them is a reading"
    else:
        return headings
    raise UsageError(
        f"--columns: {fault}. Give - for a column to pass over, and names such as timestamp, index, name, "
        f"{', '.join(readings[:7])}."
    )


class Columns:
    """Reads the rows under one header, or of one query."""

    def __init__(self, headings: Sequence[str]) -> None:
        columns = [_column(heading) for heading in headings]
        self._places = places = {name: place for place, (name, _) in enumerate(columns)}
        self._readings = [
            (key, places[name], columns[places[name]][1] or unit)
            for key, name, unit in _READINGS
            if name in places
        ]
        self._labels = [(key, places[name]) for name, key in _LABELS.items() if name in places]
        self._has_link = any(name.startswith("pcie.") for name in places)
        self._has_throttle = any(name.startswith(_THROTTLE) for name in places)

    def cell(self, cells: Sequence[str], name: str) -> str | None:
        return cells[self._places[name]] if name in self._places else None

    def unread(self, cells: Sequence[str], device: Device) -> list[str]:
        return [cells[place] for key, place, _ in self._readings if device.get(key, 0) is None]

    def doubt_units(self, lines: Lines, headings: Sequence[str]) -> None:
        """`headings` are the log's own, which --columns stands in for."""
        for key, place, unit in self._readings:
            heading = headings[place].strip(' "')[:60]
            found = _HEADED_UNIT.search(re.sub("percent|pct", "%", heading.lower().replace("bytes", "b")))
            if found and reading(key, "1", found[1]) != reading(key, "1", unit):
                lines.note(
                    "log-unit",
                    f"The column {heading!r} seems to have another unit than it is read in, so its figures "
                    "may be wrong. Give --columns the unit, as in 'memory.used [GiB]'.",
                    key,
                )

    def _throttle(self, cells: Sequence[str]) -> list[str] | None:
        try:
            return throttle_reasons(int(self.cell(cells, f"{_THROTTLE}active") or "", 16))
        except ValueError:
            return throttle_from_states(lambda reason: self.cell(cells, _THROTTLE + reason))

    def device(self, cells: Sequence[str], localised: bool = False) -> Device:
        """Its id is empty if the row has no index. `localised`: a dot may separate thousands."""
        known: dict[str, Any] = {}
        for key, place, unit in self._readings:
            if known.get(key) is None:
                cell = cells[place]
                known[key] = reading(key, cell, unit, localised or cell.endswith("iB"))
        if None in known.values() and any(_LOST.search(cell) for cell in cells if "GPU " in cell):
            known = {"status": "lost"}
        elif self._has_throttle:
            known["throttle"] = self._throttle(cells)
        for key, place in self._labels:
            known[key] = known.get(key) or _text(cells[place][:200])
        if self._has_link:
            nest_link(known)
        if "pci.bus_id" in self._places:
            known["pci"] = pci_address(self.cell(cells, "pci.bus_id"))
        return new_device(_id((self.cell(cells, "index") or "")[:20]), "nvidia-smi", **known)


@lru_cache(maxsize=256)
def _id(cell: str) -> str:
    if named := _NAMED_CARD.fullmatch(cell):  # nvidia-smi does not write that, so it may be anyone's card
        return f"gpu:{int(named[1])}"
    number = index(cell)
    return "" if number is None else f"nvidia:{number}"


def _is_reading(device: Device, header: list[str], cells: list[str], unread: list[str]) -> bool:
    if len(header) == 1 and not _LONE_CELL.fullmatch(cells[0]):
        return False
    if "index" in header:
        return bool(device["id"])
    # With no index to vouch for it, a script's own line would take a card's place.
    knows = any(device.get(field.key) is not None for field in _READINGS) if unread else True
    return knows or device["status"] == "lost" or not all(map(text, unread))


def _rows(table: Iterable[tuple[list[str], list[str]]], lines: Lines) -> Iterator[Row]:
    current, columns, separator, time = None, Columns([]), ",", None
    for header, cells in table:
        opens = header is not current
        if opens and header != current:
            columns, separator = Columns(header), separator_of(lines.header)
            if strangers := _strangers(header):
                names = ", ".join(repr(name[:40]) for name in strangers[:5])
                lines.note(
                    "log-left-out",
                    f"Left out: the columns that are not nvidia-smi's, such as {names}. {NAME_COLUMNS}",
                    "columns",
                )
        current = header
        stamp, total = columns.cell(cells, "timestamp"), columns.cell(cells, "count")
        device = columns.device(cells, separator != "," or "," in "".join(cells))
        unread = columns.unread(cells, device)
        if (stamp and stamp.strip().isalpha()) or not _is_reading(device, header, cells, unread):
            lines.skip("is not a reading")
            continue
        if unread:
            note_garbled(unread, lines)
        opens |= stamp is None and lines.has_lone_time
        time, before = row_time(stamp, lines), time
        opens |= stamp is None and before is None and time is not None  # only a run's first row is stamped
        count = index(total) if total else None
        yield Row(device, time, cells[-1], lines.unended, None, count, lines.number, opens)


def _numbered(rows: Iterator[Row], lines: Lines) -> Iterator[Row]:
    """Gives ids to rows that have no index: by PCI address or UUID, else by their place in each round."""
    seen: dict[str, str] = {}
    for row in rows:
        label = row.device["pci"] or row.device["uuid"]
        if not (row.device["id"] or label):
            yield from numbered_by_place(chain([row], rows), lines)
            return
        row.device["id"] = row.device["id"] or seen.setdefault(label or "", f"nvidia:{len(seen)}")
        yield row


def read(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_numbered(_rows(csv_rows(lines, is_header), lines), lines), lines)


def read_named(headings: list[str], lines: Lines) -> Iterator[Sample]:
    """The rows of any CSV, as if they stood under these headings."""
    fields = (_column(heading)[0] for heading in headings)
    if unused := [name for name in fields if name not in (*_USED, *_SKIPPED) and _THROTTLE not in name]:
        lines.note("log-left-out", f"Left out: {', '.join(unused)}, for which accelmon has no use.", "unused")
    table = named_rows(lines, headings, partial(Columns(headings).doubt_units, lines))
    return samples_from_rows(_numbered(_rows(table, lines), lines), lines)
