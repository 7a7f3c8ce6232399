"""macOS's `ioreg -r -c IOAccelerator`, as text or (with -a) a property list."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import cut_line
from accelmon.telemetry.formats.values import CutShort, Field, FormatError, readings, text
from accelmon.telemetry.sample import Device, Sample, new_device

COMMAND = ("ioreg", "-r", "-d", "1", "-w", "0", "-c", "IOAccelerator")

_STATISTICS = "PerformanceStatistics"
_READINGS = (
    Field("utilization_percent", "Device Utilization %"),
    Field("utilization_percent", "GPU Activity(%)"),
    Field("memory_used_bytes", "In use system memory"),
    Field("memory_used_bytes", "inUseVidMemoryBytes"),
    Field("memory_used_bytes", "vramUsedBytes"),
    Field("temperature_c", "Temperature(C)"),
    Field("power_w", "Total Power(W)"),
    Field("clock_mhz", "Core Clock(MHz)"),
    Field("fan_percent", "Fan Speed(%)"),
)
_VENDORS = {"amd": "amd", "ati": "amd", "intel": "intel", "nv": "nvidia"}  # by how the class's name starts
_NODE = re.compile(r"[\s|]*\+-o (\S+)(?:.*?\bid (0x\w+))?")
_PROPERTY = re.compile(rf'[\s|]*"(model|IOClass|{_STATISTICS})" = (.*)')
_STATISTIC = re.compile(r'"([^"]*)"=(\d*)')


def devices(nodes: list[Any]) -> list[Device]:
    found: list[Device] = []
    counts: Counter[str] = Counter()
    for node in nodes:
        if not (isinstance(node, dict) and isinstance(node.get(_STATISTICS), dict)):
            continue
        kind = str(node.get("IOClass") or node.get("IOObjectClass")).lower()
        vendor = next((vendor for start, vendor in _VENDORS.items() if kind.startswith(start)), "apple")
        known = readings(_READINGS, node[_STATISTICS].get)
        known["temperature_c"] = known["temperature_c"] or None  # 0 where there is no sensor
        known["memory_shared"] = vendor in ("apple", "intel")
        found.append(new_device(f"{vendor}:{counts[vendor]}", "ioreg", name=text(node.get("model")), **known))
        counts[vendor] += 1
    return found


def is_start(line: str) -> bool:
    return bool(_NODE.match(line[:400]) or _PROPERTY.match(line))


def is_property_line(line: str) -> bool:
    """These look like JSON."""
    return line.endswith("  {") or '" = ' in line


def _value(name: str, written: str, lines: Lines) -> object:
    if name != _STATISTICS:
        return written.strip('<>"')
    if written.endswith("}"):
        return dict(_STATISTIC.findall(written))
    if lines.unended:
        raise cut_line()
    raise FormatError(f"line {lines.number} was cut at the terminal's width. Run ioreg with -w 0.")


def read_text(lines: Lines) -> Iterator[Sample]:
    """A sample ends when a node comes round again."""
    nodes: dict[str, dict[str, object]] = {}
    node: dict[str, object] = {}
    time = None
    for line in lines:
        start, found = _NODE.match(line[:400]), _PROPERTY.match(line)
        # The output of `| grep PerformanceStatistics` has no nodes.
        if start or (found and (not nodes or found[1] in node)):
            key = (start[2] or start[1]) if start else ""
            if key in nodes:
                yield from _sample(nodes, time, lines)
                nodes = {}
            time = time if nodes else lines.take_time()
            node = nodes[key] = {"IOObjectClass": start and start[1]}
        if found:
            try:
                node[found[1]] = _value(found[1], found[2], lines)
            except CutShort:
                break
    yield from _sample(nodes, time, lines)


def _sample(nodes: dict[str, dict[str, object]], time: float | None, lines: Lines) -> Iterator[Sample]:
    if found := devices(list(nodes.values())):
        yield lines.sample(found, time)
