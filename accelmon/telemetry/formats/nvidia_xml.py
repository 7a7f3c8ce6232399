"""`nvidia-smi -q -x`. Paths are direct, because the same tags recur under MIG devices and modules."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from accelmon.telemetry.formats.documents import xml_documents
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import (
    Field,
    index,
    nest_link,
    pci_address,
    reading,
    readings,
    text,
    throttle_from_states,
)
from accelmon.telemetry.sample import Device, Process, Sample, Slice, new_device, new_process, new_slice

ROOT = "nvidia_smi_log"

_MEMORY = (
    Field("memory_used_bytes", "fb_memory_usage/used", "mib"),
    Field("memory_total_bytes", "fb_memory_usage/total", "mib"),
)
_READINGS = (
    *_MEMORY,
    Field("memory_used_bytes", "memory_usage/used", "mib"),
    Field("memory_total_bytes", "memory_usage/total", "mib"),
    Field("utilization_percent", "utilization/gpu_util"),
    Field("memory_activity_percent", "utilization/memory_util"),
    Field("pcie_received_bytes_per_s", "pci/rx_util", "kbs"),
    Field("pcie_sent_bytes_per_s", "pci/tx_util", "kbs"),
    Field("temperature_c", "temperature/gpu_temp"),
    *(
        Field(key, f"{block}/{tag}")
        for key, tag in (
            ("power_w", "instant_power_draw"),
            ("power_w", "power_draw"),
            ("power_w", "average_power_draw"),
            ("power_limit_w", "current_power_limit"),
            ("power_limit_w", "enforced_power_limit"),
            ("power_limit_w", "power_limit"),
            ("default_power_limit_w", "default_power_limit"),
        )
        for block in ("gpu_power_readings", "power_readings")
    ),
    Field("clock_mhz", "clocks/graphics_clock"),
    Field("max_clock_mhz", "max_clocks/graphics_clock"),
    Field("fan_percent", "fan_speed"),
    Field("generation", "pci/pci_gpu_link_info/pcie_gen/current_link_gen"),
    Field("max_generation", "pci/pci_gpu_link_info/pcie_gen/max_link_gen"),
    Field("width", "pci/pci_gpu_link_info/link_widths/current_link_width"),
    Field("max_width", "pci/pci_gpu_link_info/link_widths/max_link_width"),
)


def _errors(gpu: Element, old_tag: str, marker: str) -> int | None:
    """Old drivers give a total; newer ones a count for each kind of memory."""
    tags = gpu.findall(f"ecc_errors/volatile/{old_tag}/total")
    tags += [tag for tag in gpu.iterfind("ecc_errors/volatile/*") if marker in tag.tag]
    counts = [count for tag in tags if (count := reading("errors", tag.text)) is not None]
    return sum(counts) if counts else None


def _processes(gpu: Element) -> list[Process] | None:
    listing = gpu.find("processes")
    if listing is None or "N/A" in (listing.text or ""):
        return None
    return [
        new_process(
            pid,
            command=text(info.findtext("process_name")),
            memory_bytes=reading("memory_bytes", info.findtext("used_memory"), "mib"),
            kind="graphics" if text(info.findtext("type")) == "G" else "compute",
        )
        for info in listing.iterfind("process_info")
        if (pid := index(info.findtext("pid"))) is not None
    ]


def _slices(gpu: Element) -> list[Slice] | None:
    return [
        new_slice(
            name=f"MIG {place}",
            gpu_instance=index(mig.findtext("gpu_instance_id")),
            **readings(_MEMORY, mig.findtext),
        )
        for place, mig in enumerate(gpu.iterfind("mig_devices/mig_device"))
    ] or None


def device(place: int, gpu: Element, driver: str | None) -> Device:
    return new_device(
        f"nvidia:{place}",
        "nvidia-smi",
        name=text(gpu.findtext("product_name")),
        uuid=text(gpu.findtext("uuid")),
        pci=pci_address(gpu.get("id")),
        driver=driver,
        throttle=throttle_from_states(
            lambda reason: (
                gpu.findtext(f"clocks_event_reasons/clocks_event_reason_{reason}")
                or gpu.findtext(f"clocks_throttle_reasons/clocks_throttle_reason_{reason}")
            )
        ),
        corrected_errors=_errors(gpu, "single_bit", "_correctable"),
        uncorrected_errors=_errors(gpu, "double_bit", "_uncorrectable"),
        slices=_slices(gpu),
        processes=_processes(gpu),
        **nest_link(readings(_READINGS, gpu.findtext)),
    )


def read(lines: Lines) -> Iterator[Sample]:
    for log in xml_documents(lines, ROOT):
        driver = text(log.findtext("kmd_version")) or text(log.findtext("driver_version"))
        if devices := [device(place, gpu, driver) for place, gpu in enumerate(log.iterfind("gpu"))]:
            yield lines.sample(devices, parse_time(log.findtext("timestamp")))
