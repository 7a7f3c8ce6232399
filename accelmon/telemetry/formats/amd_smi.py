"""`amd-smi metric`, `static` and `monitor` as JSON or CSV, and `monitor`'s table. Names changed often."""

import re
from collections.abc import Callable, Iterator
from typing import Any, cast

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
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import (
    Field,
    amd_power,
    index,
    nest_link,
    pci_address,
    pcie_generation,
    readings,
    text,
)
from accelmon.telemetry.sample import Device, Sample, new_device

_PATHS = {
    "utilization_percent": "usage.gfx_activity usage.gfx_usage usage.apu_average_gfx_activity gfx gfx_util",
    "memory_activity_percent": "usage.umc_activity",
    "memory_used_bytes": "mem_usage.used_vram fb_usage.fb_used vram_used",
    "memory_total_bytes": "mem_usage.total_vram fb_usage.fb_total vram_total vram.size vram.vram_size_mb",
    "gtt_used_bytes": "mem_usage.used_gtt gtt_used",
    "gtt_total_bytes": "mem_usage.total_gtt gtt_total",
    "temperature_c": "temperature.edge temperature.hotspot hotspot_temperature "
    "temperature.apu_temperature_gfx",
    "power_w": "power.socket_power power.current_power power.average_socket_power power_usage "
    "power.apu_average_socket_power",
    "power_limit_w": "limit.ppt0.socket_power_limit limit.socket_power limit.current_power power.power_limit "
    "max_power",
    "clock_mhz": "clock.gfx_0.clk clock.gfx.clk clock.gfx_0.cur_clk clock.gfx.cur_clk gfx_clk gfx_clock "
    "gfx_0_clk clock.apu_average_gfxclk_frequency",
    "max_clock_mhz": "clock.gfx_0.max_clk clock.gfx.max_clk",
    "energy_counter_j": "energy.total_energy_consumption",
    "fan_percent": "fan.usage",
    "width": "pcie.width pcie.current_lanes",
    "max_width": "bus.max_pcie_width",
    "corrected_errors": "ecc.total_correctable_count ecc.correctable",
    "uncorrected_errors": "ecc.total_uncorrectable_count ecc.uncorrectable",
}
_READINGS = [
    Field(key, path, "mb" if key.endswith("bytes") else "")
    for key, paths in _PATHS.items()
    for path in paths.split()
]
_SECTIONS = {"asic", "board", "bdf", "driver", *(field.name.partition(".")[0] for field in _READINGS)}
_TABLE_NAMES = {
    "power": "power_usage",
    "pwr_cap": "max_power",
    "gpu_t": "hotspot_temperature",
    "gpu_temp": "hotspot_temperature",
    "gfx%": "gfx",
}
_TABLE_HEADER = re.compile(r"\s*(?:TIMESTAMP\s+)?GPU\s.*\b(?:GPU_T|GPU_TEMP|GFX_UTIL|POWER|VRAM_USAGE)\b")
_TABLE_CELL = re.compile(r"[\d.]+/ *[\d.]+ \wB|\S+(?: (?:W|%|\S{0,2}C|MHz|[MG]B|Mb/s)(?!\S))?")
# A script's own CSV, of anyone's card, may have `gpu` and `power_usage` too. amd-smi has none of these.
_HOME_MADE = re.compile(r"(?:gpu_)?(?:util.*|temp(?:erature)?(?:_c)?|mem(?:ory)?_used.*)")
_LONGEST_LINE = 400


def _device(number: int, look_up: Callable[[str], object]) -> Device:
    known = readings(_READINGS, look_up)
    for key, path in (("generation", "pcie.speed"), ("max_generation", "bus.max_pcie_speed")):
        known[key] = pcie_generation(look_up(path))
    for key in ("max_clock_mhz", "power_limit_w"):
        known[key] = known[key] or None
    known["power_w"] = amd_power(known["power_w"])
    return new_device(
        f"amd:{number}",
        "amd-smi",
        name=text(look_up("asic.market_name")) or text(look_up("board.product_name")),
        pci=pci_address(look_up("bus.bdf") or look_up("bdf")),
        driver=text(look_up("driver.version") or look_up("driver.driver_version")),
        **nest_link(known),
    )


def _json_value(record: object, path: str) -> object:
    value = member(record, *path.split("."))
    if isinstance(value, dict):  # since 6.1
        amount, unit = value.get("value"), value.get("unit")
        return (
            f"{amount} {unit if isinstance(unit, str) else ''}"
            if isinstance(amount, int | float | str)
            else None
        )
    return value


def _only_lists_processes(gpu: dict[str, Any]) -> bool:
    """As `amd-smi process` does. `monitor --process` has readings beside its list."""
    return gpu.keys() - {"gpu", "xcp", "timestamp"} == {"process_list"}


def is_json(record: dict[str, Any]) -> bool:
    """Of a record that names a GPU, as a training script's may too."""
    return "gpu_data" in record or not _SECTIONS.isdisjoint(record)


def json_rows(record: dict[str, Any], lines: Lines) -> Iterator[Row]:
    wrapped = record.get("gpu_data")
    for gpu in wrapped if isinstance(wrapped, list) else [record]:
        if (number := index(member(gpu, "gpu"))) is not None and not _only_lists_processes(gpu):
            device = _device(number, lambda path: _json_value(gpu, path))  # noqa: B023
            yield Row(device, parse_time(gpu.get("timestamp")) or lines.take_time())


def with_static(metrics: list[Device], statics: list[Device]) -> list[Device]:
    """Fills in what only `amd-smi static` knows, such as names and limits."""
    by_id = {device["id"]: device for device in statics}
    return [cast(Device, _merged(by_id.get(device["id"]), device)) for device in metrics]


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return {key: _merged(under.get(key), value) for key, value in over.items()}
    return under if over is None else over


def _flat_row(row: dict[str, str], last_cell: str, lines: Lines) -> Iterator[Row]:
    """CSV keeps only the last name of each path."""
    if (number := index(row.get("gpu"))) is not None:
        device = _device(number, lambda path: row.get(path.rpartition(".")[2]) if path in _FLAT else None)
        yield Row(device, row_time(row.get("timestamp"), lines), last_cell, lines.unended)


# Without its section, `socket_power` of the limits would pass for the power drawn, and so on.
_FLAT = {
    field.name for field in _READINGS if not field.name.startswith(("limit.", "fan.", "vram.", "clock."))
}


def is_csv_header(line: str) -> bool:
    cells = header_cells(line) if "gpu" in line.lower() else []
    is_like = "gpu" in cells and any(path.rpartition(".")[2] in cells for path in _FLAT)
    return is_like and not any(map(_HOME_MADE.fullmatch, cells))


def _csv_rows(lines: Lines) -> Iterator[Row]:
    for header, cells in csv_rows(lines, is_csv_header):
        if header[0] not in ("gpu", "timestamp", "") and "timestamp" not in header:
            lines.leave_out(f"the column {header[0][:40]!r}. If it is the time, head it 'timestamp'.")
        yield from _flat_row(dict(zip(header, cells, strict=True)), cells[-1], lines)


def read_csv(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_csv_rows(lines), lines)


def is_table_header(line: str) -> bool:
    return bool(_TABLE_HEADER.match(line[:_LONGEST_LINE]))


def _table_rows(lines: Lines) -> Iterator[Row]:
    header: list[str] = []
    for line in lines:
        cells = _TABLE_CELL.findall(line[:_LONGEST_LINE])
        if is_table_header(line):
            header = [_TABLE_NAMES.get(name, name) for name in line.lower().split()]
        elif len(cells) == len(header):
            row = dict(zip(header, cells, strict=True))
            for pool in ("vram", "gtt"):
                used, slash, total = row.get(f"{pool}_usage", "").partition("/")
                if slash:
                    row |= {f"{pool}_used": f"{used} {total[-2:]}", f"{pool}_total": total}
            yield from _flat_row(row, cells[-1], lines)
        elif cells and cells[0].isdigit():
            skip_short_row(lines, header)


def read_table(lines: Lines) -> Iterator[Sample]:
    return samples_from_rows(_table_rows(lines), lines)
