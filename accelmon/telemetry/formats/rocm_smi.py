"""`rocm-smi`: JSON, CSV, the concise table and the `GPU[0] : ...` lines. All use the same names."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from accelmon.telemetry.formats.documents import member
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import (
    Row,
    csv_rows,
    header_cells,
    row_time,
    samples_from_rows,
    skip_short_row,
)
from accelmon.telemetry.formats.values import (
    Field,
    amd_power,
    nest_link,
    pci_address,
    pcie_generation,
    readings,
    text,
)
from accelmon.telemetry.sample import Device, Sample, new_device

COMMAND = (
    *("rocm-smi", "--json", "--showuse", "--showtemp", "--showpower", "--showmaxpower", "--showclocks"),
    *("--showfan", "--showbus", "--showuniqueid", "--showproductname", "--showdriverversion"),
    *("--showmeminfo", "vram", "gtt"),
)

_READINGS = (
    Field("utilization_percent", "gpu use (%)"),
    Field("memory_activity_percent", "gpu memory read/write activity (%)"),
    Field("memory_used_bytes", "vram total used memory (b)"),
    Field("memory_total_bytes", "vram total memory (b)"),
    Field("gtt_used_bytes", "gtt total used memory (b)"),
    Field("gtt_total_bytes", "gtt total memory (b)"),
    Field("temperature_c", "temperature (sensor edge) (c)"),
    Field("temperature_c", "temperature (sensor junction) (c)"),
    Field("temperature_c", "temperature (sensor #1) (c)"),
    Field("power_w", "current socket graphics package power (w)"),
    Field("power_w", "average graphics package power (w)"),
    Field("power_limit_w", "max graphics package power (w)"),
    Field("clock_mhz", "sclk clock speed"),
    Field("energy_counter_j", "accumulated energy (uj)", "uj"),
    Field("fan_percent", "fan speed (%)"),
    Field("generation", "link generation"),
    Field("width", "link width"),
)
_TABLE_NAMES = {
    "gpu%": "gpu use (%)",
    "temp": "temperature (sensor edge) (c)",
    "avgpwr": "average graphics package power (w)",
    "power": "average graphics package power (w)",
    "pwrcap": "max graphics package power (w)",
    "sclk": "sclk clock speed",
    "fan": "fan speed (%)",
}
_CARD = re.compile(r"(?i)\s*card(\d{1,4})\s*")
_SPEED = re.compile(r"(?i)\d{1,6}mhz")
_LINK = re.compile(r"(\d{1,2}\.\d)GT/s,? x(\d{1,2})")
_TABLE_HEADER = re.compile(r"\s*(?:GPU|Device)\s.*\sSCLK\s")
_TABLE_ROW = re.compile(r"\s*(\d{1,4})\s")
_LISTED = re.compile(r"\s*GPU\[(\d{1,4})\]\s*: ([^:]+):(.*)")
# Cells hold spaces, and a pasted table may have lost its alignment: such cells are joined first.
_JOINED = re.compile(r"\[[^]]*\]|\[.{20}|,\s+|\sOD\b")
_ASIDE = re.compile(r"\s\([\w ]+\)")
_LONGEST_LINE = 400


def _device(number: str, values: Iterable[tuple[str, object]], driver: str | None = None) -> Device:
    card = {name.strip(" :").lower(): value for name, value in values}
    if speed := _SPEED.search(str(card.get("sclk clock level"))):
        card.setdefault("sclk clock speed", speed[0])
    if link := _LINK.search(str(card.get("pcie clock level"))):
        card |= {"link generation": pcie_generation(link[1]), "link width": link[2]}
    known = nest_link(readings(_READINGS, card.get))
    known["power_limit_w"] = known["power_limit_w"] or None  # a second die says 0
    known["power_w"] = amd_power(known["power_w"])
    serial = text(card.get("unique id"))
    return new_device(
        f"amd:{int(number)}",
        "rocm-smi",
        name=text(card.get("card series")) or text(card.get("device name")),
        uuid=serial and f"GPU-{serial.removeprefix('0x'):0>16}",
        pci=pci_address(card.get("pci bus")),
        driver=driver,
        **known,
    )


def is_json(record: dict[str, Any]) -> bool:
    return any(_CARD.fullmatch(name) and isinstance(card, dict) for name, card in record.items())


def json_devices(record: dict[str, Any]) -> list[Device]:
    driver = text(member(record, "system", "Driver version"))
    cards = [(found[1], card) for name, card in record.items() if (found := _CARD.fullmatch(name))]
    cards.sort(key=lambda pair: int(pair[0]))
    return [_device(number, card.items(), driver) for number, card in cards if isinstance(card, dict)]


def is_csv_header(line: str) -> bool:
    if "device" not in line.lower():
        return False
    cells = header_cells(line)
    names = ("driver version", *(field.name for field in _READINGS))
    return "device" in cells and any(name in cell for name in names for cell in cells)


def _csv_rows(lines: Lines) -> Iterator[Row]:
    for header, cells in csv_rows(lines, lambda line: "device" in header_cells(line)):
        row = dict(zip(header, cells, strict=True))
        if card := _CARD.fullmatch(row["device"]):
            time = row_time(row.get("timestamp", row.get("time")), lines)
            yield Row(_device(card[1], row.items()), time, cells[-1], lines.unended)
        elif row["device"] != "system":
            lines.skip("names no card")


def read_csv(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_csv_rows(lines), lines)


def is_table_header(line: str) -> bool:
    return bool(_TABLE_HEADER.match(line[:_LONGEST_LINE]))


def _table_cells(line: str) -> list[str]:
    return _JOINED.sub("_", _ASIDE.sub("", line[:_LONGEST_LINE])).split()


def _table_rows(lines: Lines) -> Iterator[Row]:
    header: list[str] = []
    for line in lines:
        cells = _table_cells(line)
        if is_table_header(line):
            header = [_TABLE_NAMES.get(cell.lower(), "") for cell in cells]
        elif (card := _TABLE_ROW.match(line)) and len(cells) == len(header):
            yield Row(
                _device(card[1], zip(header, cells, strict=True)), lines.take_time(), cells[-1], lines.unended
            )
        elif card:
            skip_short_row(lines, header)


def read_table(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_table_rows(lines), lines)


def is_listing(line: str) -> bool:
    found = _LISTED.match(line[:_LONGEST_LINE])
    return bool(found) and "not supported" not in line.lower()


def read_listing(lines: Lines) -> Iterator[Sample]:
    """A sample ends when a reading comes round again."""
    cards: dict[str, dict[str, str]] = {}
    readable = {field.name for field in _READINGS}
    time = None

    def sample() -> Sample:
        return lines.sample([_device(number, card.items()) for number, card in cards.items()], time)

    for line in lines:
        if not (found := _LISTED.match(line[:_LONGEST_LINE])) or lines.unended:
            continue
        name = found[2].strip().lower()
        if name in readable and name in cards.get(found[1], {}):
            yield sample()
            cards = {}
        if not cards:
            time = lines.take_time()
        cards.setdefault(found[1], {})[name] = found[3]
    if cards:
        yield sample()
