"""The boxes that plain `nvidia-smi` and `nvidia-smi -l` draw."""

import re
from collections.abc import Iterator

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import Row, samples_from_rows
from accelmon.telemetry.formats.values import pci_address, reading, text
from accelmon.telemetry.sample import Sample, new_device

_TITLE = re.compile(r"\s*\| (?:NVIDIA-SMI \d|GPU +Name +(?:Persistence-M|TCC/WDDM|Driver-Model) ?\| Bus-Id)")
_DRIVER = re.compile(r"(?:Driver|KMD) Version: (\S+)")
_CARD = re.compile(r"(\d{1,4}) +(.*\S) +(?:On|Off|TCC|WDDM|MCDM|N/A)")
_STATE = re.compile(r"(\S+) +(\S+) +\S+ +(\S+) +/ +(\S+)")
_LONGEST_LINE = 200


def is_title(line: str) -> bool:
    return bool(_TITLE.match(line))


def _rows(lines: Lines) -> Iterator[Row]:
    """A card takes two lines of three boxes each: who it is, then its readings."""
    driver = card = pci = None
    for line in lines:
        if "Version" in line and (found := _DRIVER.search(line)):
            driver = found[1]
        if not card and line.count("|") < 4:
            continue
        boxes = [box.strip() for box in line[:_LONGEST_LINE].split("|")[1:-1]]
        state = _STATE.fullmatch(boxes[0]) if len(boxes) == 3 else None
        if bool(card) != bool(state):
            lines.skip("does not have a card's readings where they belong")
        if len(boxes) != 3:
            card = None
        elif card and state:
            used, _, total = boxes[1].partition("/")
            device = new_device(
                f"nvidia:{int(card[1])}",
                "nvidia-smi",
                name=text(card[2]),
                pci=pci,
                driver=driver,
                fan_percent=reading("fan_percent", state[1]),
                temperature_c=reading("temperature_c", state[2]),
                power_w=reading("power_w", state[3]),
                power_limit_w=reading("power_limit_w", state[4]),
                memory_used_bytes=reading("memory_used_bytes", used),
                memory_total_bytes=reading("memory_total_bytes", total),
                utilization_percent=reading("utilization_percent", boxes[2].partition(" ")[0]),
            )
            card = None
            yield Row(device, lines.take_time())
        elif card := _CARD.fullmatch(boxes[0]):
            pci = pci_address(boxes[1].partition(" ")[0])


def read(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_rows(lines), lines)
