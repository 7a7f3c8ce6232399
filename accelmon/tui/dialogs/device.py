"""All that one device reports, and every problem in full."""

from accelmon.common.units import UNKNOWN, format_bytes, format_number, format_quantity
from accelmon.telemetry.sample import Device
from accelmon.tui import figures
from accelmon.tui.dialogs.viewer import facts
from accelmon.tui.drawing.lines import Line
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.readings import Readings, Watched


def describe_device(watched: Watched | None, readings: Readings, width: int) -> list[Line]:
    lines: list[Line] = []
    if watched:
        lines += facts(_facts(watched.device), width)
        if watched.device["core_utilization_percent"]:
            lines += [[], *figures.extras(watched.device, watched.hue, width, room=1000)]
    for problem in readings.problems():
        lines += [[], *wrapped(problem["message"], width, "warn")]
    return lines or [[("None.", "muted")]]


def _of(part: str, whole: str) -> str:
    return part if whole == UNKNOWN else f"{part} of {whole}"


def _facts(device: Device) -> list[tuple[str, str]]:
    power = _of(format_number(device["power_w"], " W", 1), format_number(device["power_limit_w"], " W"))
    if device["default_power_limit_w"] not in (None, device["power_limit_w"]):
        power += f"; the default limit is {format_number(device['default_power_limit_w'], ' W')}"
    throttle = device["throttle"]
    return [
        ("name", device["name"] or UNKNOWN),
        ("status", "ok" if device["status"] == "ok" else figures.absence(device)[0]),
        ("load", format_number(device["utilization_percent"], "%")),
        (
            "memory",
            _of(format_bytes(device["memory_used_bytes"]), format_bytes(device["memory_total_bytes"])),
        ),
        ("temperature", format_number(device["temperature_c"], "°C")),
        ("power", power),
        (
            "clock",
            _of(format_number(device["clock_mhz"], " MHz"), format_number(device["max_clock_mhz"], " MHz")),
        ),
        ("energy counter", format_quantity(device["energy_counter_j"], "J")),
        ("held back by", UNKNOWN if throttle is None else ", ".join(throttle) or "nothing"),
        *((name, text.strip()) for name, text in figures.particulars(device)),
        *(
            (
                f"slice {number}",
                f"{part['name'] or UNKNOWN}  "
                + _of(format_bytes(part["memory_used_bytes"]), format_bytes(part["memory_total_bytes"])),
            )
            for number, part in enumerate(device["slices"] or ())
        ),
        ("PCI address", device["pci"] or UNKNOWN),
        ("UUID", device["uuid"] or UNKNOWN),
        ("driver", device["driver"] or UNKNOWN),
        ("read through", device["source"]),
    ]
