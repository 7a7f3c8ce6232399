"""`nvidia-smi --query-gpu=... --format=csv`, once or in a loop."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, cycle, islice
from typing import Any

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import (
    Row,
    csv_rows,
    header_cells,
    note_garbled,
    row_time,
    samples_from_rows,
)
from accelmon.telemetry.formats.unlabelled import LOOK_AHEAD, count_devices
from accelmon.telemetry.formats.values import (
    CutShort,
    Field,
    FormatError,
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
_HEADER_HINT = re.compile(r"[._][a-zA-Z]{2}")  # quick to rule out the rows
_COLUMN = re.compile(r"(\S*?) ?(?:\[(.*)\])?")
_LOST = re.compile(r"(?i)gpu is lost|gpu requires reset")

_text = lru_cache(maxsize=256)(text)


def _column(heading: str) -> tuple[str, str]:
    """The field's name as `_READINGS` has it, and the unit in the heading."""
    found = _COLUMN.fullmatch(heading[:100])
    name, unit = (found[1], found[2] or "") if found else (heading, "")
    name = name.replace("clocks_throttle_reasons.", _THROTTLE)
    return _ALIASES.get(name, name), unit.lower().replace(" ", "")


def is_header(line: str) -> bool:
    return bool(_HEADER_HINT.search(line)) and any(_column(c)[0] in _TELLING for c in header_cells(line))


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

    def _throttle(self, cells: Sequence[str]) -> list[str] | None:
        try:
            return throttle_reasons(int(self.cell(cells, f"{_THROTTLE}active") or "", 16))
        except ValueError:
            return throttle_from_states(lambda reason: self.cell(cells, _THROTTLE + reason))

    def device(self, cells: Sequence[str]) -> Device:
        """Its id is empty if the row has no index."""
        known: dict[str, Any] = {}
        for key, place, unit in self._readings:
            if known.get(key) is None:
                known[key] = reading(key, cells[place], unit, True)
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
    number = index(cell)
    return "" if number is None else f"nvidia:{number}"


def _rows(lines: Lines, headers: list[int]) -> Iterator[Row]:
    """`headers` gains the count of rows that came before each of the first headers."""
    current, columns, count = None, Columns([]), 0
    for header, cells in csv_rows(lines, is_header):
        if header is not current:
            if "pid" in header:
                raise FormatError("it lists processes. Log the devices with nvidia-smi --query-gpu.")
            current, columns = header, columns if header == current else Columns(header)
            headers += [count] if count < LOOK_AHEAD else []
        stamp, total = columns.cell(cells, "timestamp"), columns.cell(cells, "count")
        device = columns.device(cells)
        if ("index" in header and not device["id"]) or (stamp and stamp.strip().isalpha()):
            lines.skip("is not a reading")
            continue
        note_garbled(columns.unread(cells, device), lines)
        count += 1
        yield Row(
            device, row_time(stamp, lines), cells[-1], lines.unended, None, index(total) if total else None
        )


def _numbered(rows: Iterator[Row], lines: Lines, headers: list[int]) -> Iterator[Row]:
    """Gives ids to rows that have no index: by PCI address or UUID, else by their place in each round."""
    seen: dict[str, str] = {}
    for row in rows:
        label = row.device["pci"] or row.device["uuid"]
        if not (row.device["id"] or label):
            yield from _numbered_by_place(chain([row], rows), lines, headers)
            return
        row.device["id"] = row.device["id"] or seen.setdefault(label or "", f"nvidia:{len(seen)}")
        yield row


def _numbered_by_place(rows: Iterator[Row], lines: Lines, headers: list[int]) -> Iterator[Row]:
    ahead: list[Row] = []
    cut = None
    try:
        for row in islice(rows, LOOK_AHEAD):
            ahead.append(row)
    except CutShort as error:
        cut = error
    places = cycle(range(count_devices(ahead, headers, lines)))
    for row, place in zip(chain(ahead, rows), places, strict=False):
        row.device["id"] = f"nvidia:{place}"
        yield row
    if cut:
        raise cut


def read(lines: Lines) -> Iterator[Sample]:
    headers: list[int] = []
    return samples_from_rows(_numbered(_rows(lines, headers), lines, headers), lines)
