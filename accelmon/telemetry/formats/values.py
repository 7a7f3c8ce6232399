"""One cell of a tool's output, as a reading. What is missing, garbled or impossible is None."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from accelmon.common.errors import AccelmonError


class FormatError(AccelmonError):
    """The only error that a parser raises."""


class CutShort(FormatError):
    """The input ends in the middle of a reading. The readings before it stand."""


class Field(NamedTuple):
    key: str  # of a Device
    name: str  # the tool's
    unit: str = ""  # meant when the cell has none


class _Kind(NamedTuple):
    units: dict[str, float]
    low: float
    high: float  # below the all-ones values that drivers give for "unknown"
    whole: bool = False


# Every one of these tools means 2^20 by MB.
_BYTES = {"b": 1.0, "kb": 2**10, "kib": 2**10, "mb": 2**20, "mib": 2**20, "gb": 2**30, "gib": 2**30}
_KINDS = {  # by the last word of a Device's key
    "percent": _Kind({"%": 1}, 0, 100),
    "bytes": _Kind(_BYTES, 0, 2**50, whole=True),
    "c": _Kind({"c": 1}, -100, 200),
    "w": _Kind({"w": 1, "mw": 1e-3}, 0, 20_000),
    "mhz": _Kind({"mhz": 1, "ghz": 1e3}, 0, 20_000),
    "j": _Kind({"j": 1, "mj": 1e-3, "uj": 1e-6}, 1e-6, 1e13),  # a counter at 0 is one that does not count
    "s": _Kind({f"{unit}s": size for unit, size in _BYTES.items()}, 0, 2**40, whole=True),  # bytes a second
    "average": _Kind({}, 0, 1e6),  # the host's load
    "errors": _Kind({}, 0, 2**32 - 2, whole=True),
    "generation": _Kind({}, 1, 15, whole=True),
    "width": _Kind({"x": 1}, 1, 32, whole=True),
}

_QUANTITY = re.compile(r"\(?([-+]?\d(?:[\d.,]|[ '\xa0\u202f](?=\d{3}))*(?:[eE][-+]?\d+)?)(\D*)")
_SIMPLE = re.compile(r" ?(\d{1,20}(?:\.\d\d?)?) ?([A-Za-z%]{0,3})")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_THOUSANDS = re.compile(r"\s*[1-9][.,]\d{3}(?!\d)")
_MISSING = re.compile(r"(?i)|-+|\[[^]]*]|n/?a\b.*|none|null|unknown( error)?|not supported|0x[\da-f]{1,4}")
_PCI = re.compile(r"(?:([\da-f]{1,8}):)?([\da-f]{2}:[\da-f]{2}\.[\da-f])")
_GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}  # by GT/s
_LONGEST_CELL = 60
# Full-width forms, as an East Asian keyboard types them, and the typographic minus.
TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: ord(" "), 0x2212: ord("-")}

# NVML's clock event reasons, less those that only say that the card is idle or drives a display.
THROTTLE_BITS = {
    "applications_clocks_setting": (0x2, "clock-setting"),
    "sw_power_cap": (0x4, "power-cap"),
    "hw_slowdown": (0x8, "hardware-slowdown"),
    "sync_boost": (0x10, "sync-boost"),
    "sw_thermal_slowdown": (0x20, "thermal"),
    "hw_thermal_slowdown": (0x40, "thermal"),
    "hw_power_brake_slowdown": (0x80, "power-brake"),
}


def _plain(digits: str, grouped: bool) -> str:
    """Undoes a spreadsheet's decimal commas and separators of thousands."""
    digits = re.sub("[ '\xa0\u202f]", "", digits)
    groups = _GROUPED.fullmatch(digits)
    if groups and (grouped or groups[2]):
        return digits.replace(groups[1], "")
    if digits.rfind(",") > digits.rfind("."):
        return digits.replace(".", "").replace(",", ".")
    return digits.replace(",", "")


def ungrouped(cells: list[str]) -> list[str]:
    """Where one cell is like 3,221,225,472, the mark separates thousands, so 10,925 beside it is 10925."""
    groups = [_GROUPED.fullmatch(cell) for cell in cells]
    marks = {found[1] for found in groups if found and found[2]}
    return [
        cell.replace(found[1], "") if found and found[1] in marks else cell
        for cell, found in zip(cells, groups, strict=True)
    ]


def _quantity(cell: str, grouped: bool = False) -> tuple[float, str] | None:
    if simple := _SIMPLE.fullmatch(cell):  # nearly every cell
        return float(simple[1]), simple[2].lower()
    found = _QUANTITY.fullmatch(cell.translate(TO_ASCII).strip()) if len(cell) <= _LONGEST_CELL else None
    if not found:
        return None
    try:
        # Only letters count, because a degree sign seldom survives a Windows redirect.
        return float(_plain(found[1], grouped)), re.sub("[^a-z%]", "", found[2].lower())
    except ValueError:
        return None


def is_a_loss(cell: str) -> bool:
    """Whether a cell that gave no reading told something. Placeholders hold no digit, or only zeros."""
    return any(digit in cell[:_LONGEST_CELL] for digit in "123456789") and text(cell) is not None


def number(raw: object) -> float | None:
    found = _quantity(str(raw)) if isinstance(raw, str | int | float) else None
    return found[0] if found and not found[1] and abs(found[0]) < 1e19 else None


def index(raw: object) -> int | None:
    value = number(raw)
    return int(value) if value is not None and value >= 0 and value.is_integer() else None


@lru_cache(maxsize=20_000)  # a long log repeats few values
def _reading(key: str, cell: str, assumed: str, grouped: bool | None) -> float | None:
    kind = _KINDS[key.rpartition("_")[2]]
    if kind.whole:
        grouped = grouped is not False and "G" not in cell and not assumed.startswith("g")
    else:  # 1,200 may be watts, but 72,125 is no temperature or power
        grouped = grouped and kind.high > 1000 and bool(_THOUSANDS.match(cell))
    found = _quantity(cell, bool(grouped))
    if not found:
        return None
    value, unit = found[0], found[1] or assumed
    if unit and unit not in kind.units:
        return None
    if key.endswith("mhz") and unit != "ghz" and value < 10 and _THOUSANDS.match(cell):
        value *= 1000  # 1,860 or 1.860: no clock runs at 2 MHz
    value *= kind.units.get(unit, 1)
    if not kind.low <= value <= kind.high:
        return None
    return round(value) if kind.whole else round(value, 9)


def reading(key: str, raw: object, unit: str = "", grouped: bool | None = None) -> Any:
    """The value for a Device's `key`. `grouped` says whether 1.200 is 1200; if None, only a count is."""
    if not isinstance(raw, str):
        if not isinstance(raw, int | float) or not abs(raw) < 1e19:
            return None
        raw = f"{raw:.9f}"
    return _reading(key, raw, unit, grouped) if len(raw) <= _LONGEST_CELL else None


def readings(fields: Iterable[Field], look_up: Callable[[str], object]) -> dict[str, Any]:
    """Where several fields have one key, the first that is known wins."""
    known: dict[str, Any] = {}
    for key, name, unit in fields:
        if known.get(key) is None:
            known[key] = reading(key, look_up(name), unit)
    return known


def text(raw: object) -> str | None:
    """A name or a version; not a placeholder, nor the PCI id that some tools give for a name."""
    if not isinstance(raw, str) or _MISSING.fullmatch(raw.strip()):
        return None
    return " ".join(raw.split())


def pci_address(raw: object) -> str | None:
    found = _PCI.fullmatch(raw.strip().lower()) if isinstance(raw, str) else None
    return f"{int(found[1] or '0', 16):04x}:{found[2]}" if found else None


def throttle_reasons(mask: int) -> list[str]:
    return list(dict.fromkeys(word for bit, word in THROTTLE_BITS.values() if mask & bit))


def throttle_from_states(state_of: Callable[[str], object]) -> list[str] | None:
    """From nvidia-smi's `Active` or `Not Active` for each reason."""
    states = {bit: str(state_of(name)).strip().lower() for name, (bit, _) in THROTTLE_BITS.items()}
    if not {"active", "not active"} & set(states.values()):
        return None
    return throttle_reasons(sum(bit for bit, state in states.items() if state == "active"))


def pcie_generation(speed: object) -> int | None:
    """From a link's speed, such as `16.0 GT/s`."""
    found = _quantity(str(speed))
    return _GENERATIONS.get(found[0]) if found else None


def amd_power(watts: float | None) -> float | None:
    """Ryzen 7000 and 9000 firmware gives amdgpu watts for milliwatts, and its rounding spoils the rest."""
    return None if watts and watts < 0.256 else watts


def nest_link(known: dict[str, Any]) -> dict[str, Any]:
    """Moves the four figures of a PCIe link under the key `pcie`."""
    link = {key: known.pop(key, None) for key in ("generation", "width", "max_generation", "max_width")}
    known["pcie"] = link if any(link.values()) else None
    return known
