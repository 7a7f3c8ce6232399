"""The text of `nvidia-smi -q`. It is the XML's tree, indented and with other names, so it is read as that."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from accelmon.telemetry.formats import nvidia_xml
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import Row, cut_line, samples_from_rows
from accelmon.telemetry.formats.values import CutShort, text
from accelmon.telemetry.sample import Sample

_TITLE = re.compile(r"\s*=+NVSMI LOG=+")
_GPU = re.compile(r"\s*GPU ([\dA-Fa-f]{4,8}:\w\w:\w\w\.\w|<\w+>)$")
_TAGS = {
    "gpu/gpu_uuid": "uuid",
    "utilization/gpu": "gpu_util",
    "utilization/memory": "memory_util",
    "temperature/gpu": "gpu_temp",
    "temperature/gpu_current_temp": "gpu_temp",
    "gpu_power_readings/instantaneous_power_draw": "instant_power_draw",
    "clocks/graphics": "graphics_clock",
    "max_clocks/graphics": "graphics_clock",
    "pci/rx_throughput": "rx_util",
    "pci/tx_throughput": "tx_util",
    "pci/gpu_link_info": "pci_gpu_link_info",
    "pci_gpu_link_info/pcie_generation": "pcie_gen",
    "pci_gpu_link_info/link_width": "link_widths",
    "pcie_gen/max": "max_link_gen",
    "pcie_gen/current": "current_link_gen",
    "link_widths/max": "max_link_width",
    "link_widths/current": "current_link_width",
    "mig_device/shared_fb_memory_usage": "fb_memory_usage",
    "processes/process_id": "process_info",
    "process_info/name": "process_name",
    "process_info/used_gpu_memory": "used_memory",
}
_REASONS = ("clocks_event_reasons", "clocks_throttle_reasons")


def is_start(line: str) -> bool:
    return bool(_TITLE.match(line) or _GPU.match(line))


def _add(parent: Element, line: str) -> Element:
    """Returns what the lines that are indented under this one belong to."""
    label, _, value = line.partition(":")
    tag = "_".join(label.lower().split())
    tag = _TAGS.get(f"{parent.tag}/{tag}", tag)
    if tag == "gpu_ceiling_power_limit":  # a heading that driver 610 puts over the limits
        return parent
    if parent.tag in _REASONS:  # the XML does not nest them
        SubElement(parent, f"{parent.tag[:-1]}_{tag}").text = value
        return parent
    element = SubElement(SubElement(parent, "mig_devices") if tag == "mig_device" else parent, tag)
    (SubElement(element, "pid") if tag == "process_info" else element).text = value
    return element


def _is_cut(gpu: Element, before: Element) -> bool:
    """Whether it stops short of the card before it. The processes come last, and their number varies."""
    tags, earlier = ([element.tag for element in card.iter()] for card in (gpu, before))
    return "processes" not in tags and len(tags) < len(earlier) and tags[:-1] == earlier[: len(tags) - 1]


def _rows(lines: Lines) -> Iterator[Row]:
    places: dict[str, int] = {}  # by bus id
    branch: list[tuple[int, Element]] = []  # from the card to the last line, each with its indent
    driver = time = before = None

    def finish() -> Iterator[Row]:
        gpu = branch[0][1]
        branch.clear()
        if len(gpu):
            yield Row(nvidia_xml.device(places.setdefault(gpu.attrib["id"], len(places)), gpu, driver), time)
        else:
            lines.skip("should be indented under its GPU")

    for line in lines:
        indent, card = len(line) - len(line.lstrip()), _GPU.match(line)
        if branch and (card or indent <= branch[0][0]):
            before = branch[0][1]
            yield from finish()
        if card:
            branch.append((indent, Element("gpu", id=card[1])))
            time = lines.take_time()
        elif branch:
            if lines.unended and line.rpartition(":")[2].strip(" .").isdigit():
                raise cut_line()  # a figure has its unit after it
            while indent <= branch[-1][0]:
                branch.pop()
            branch.append((indent, _add(branch[-1][1], line)))
        elif line.lstrip().startswith(("Driver Version", "KMD Version")):
            driver = text(line.partition(":")[2].partition("[")[0]) or driver
    if branch and before is not None and _is_cut(branch[0][1], before):
        raise CutShort("it ends in the middle of a reading.")
    if branch:
        yield from finish()


def read(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_rows(lines), lines)
