"""The boxes that plain `amd-smi` draws, from ROCm 7."""

import re
from collections.abc import Iterator

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import Row, samples_from_rows
from accelmon.telemetry.formats.values import amd_power, pci_address, reading, text
from accelmon.telemetry.sample import Device, Sample, new_device

_TITLE = re.compile(r"\s*\| (?:AMD-SMI +\d|BDF +GPU-Name \|)")
_DRIVER = re.compile(r"(?i)amdgpu version: +(\d\S*)")
_CARD = re.compile(
    r"\s*\| (?P<pci>\w{4}:\w\w:\w\w\.\w) (?P<name>[^|]*)\| (?P<activity>N/A|\S+ %) +(?P<heat>N/A|\S+ \S*C) +"
    r"(?P<errors>\S+) +(?:N/A|(?P<power>N/A|[\d.]+)/(?P<limit>\S+) W) \|"
)
_STATE = re.compile(
    r"\s*\| +(?P<number>\d{1,4}) [^|]*\| (?P<load>N/A|\S+ %) +(?P<fan>\S+)(?: %)? +"
    r"(?:N/A|(?P<used>N/A|[\d.]+)/(?P<total>\S+) (?P<unit>[MG]B)) \|"
)
_LIKE_A_CARD = re.compile(r"\s*\| \w{4}:")
_LONGEST_LINE = 200


def is_title(line: str) -> bool:
    return bool(_TITLE.match(line))


def _device(card: re.Match[str], state: re.Match[str], driver: str | None, pool: str) -> Device:
    unit = (state["unit"] or "").lower()
    return new_device(
        f"amd:{int(state['number'])}",
        "amd-smi",
        name=text(card["name"]),
        pci=pci_address(card["pci"]),
        driver=driver,
        utilization_percent=reading("utilization_percent", state["load"]),
        memory_activity_percent=reading("memory_activity_percent", card["activity"]),
        temperature_c=reading("temperature_c", card["heat"]),
        uncorrected_errors=reading("uncorrected_errors", card["errors"]),
        power_w=amd_power(reading("power_w", card["power"])),
        power_limit_w=reading("power_limit_w", card["limit"]) or None,
        fan_percent=reading("fan_percent", state["fan"]),
        **{f"{pool}_{part}_bytes": reading("bytes", state[part], unit) for part in ("used", "total")},
    )


def _rows(lines: Lines) -> Iterator[Row]:
    """A card takes two lines of two boxes each, and the second has its number."""
    driver = card = None
    pool = "memory"
    for whole in lines:
        line = whole[:_LONGEST_LINE]
        if found := _DRIVER.search(line):
            driver = found[1]
        if "GFX-Uti" in line:
            pool = "gtt" if "GTT" in line else "memory"
        if card and (state := _STATE.match(line)):
            yield Row(_device(card, state, driver, pool), lines.take_time())
        elif card or (_LIKE_A_CARD.match(line) and not _CARD.match(line)):
            lines.skip("does not have a card's readings where they belong")
        card = _CARD.match(line)


def read(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_rows(lines), lines)
