"""One device's newest reading, as lines. Every figure has a fixed width, so that nothing jumps."""

from functools import lru_cache

from accelmon.common.text import counted, printable
from accelmon.common.units import UNKNOWN, format_bytes, format_number
from accelmon.telemetry.sample import SLOWDOWNS, Device
from accelmon.tui.drawing.charts import gauge, graph
from accelmon.tui.drawing.lines import Line, Span, cut, fit, joined, pad, spread, width_of

_GIB = 2**30
_GAP = ("  ", "text")
_MAKERS = ("NVIDIA ", "GeForce ", "AMD ", "Intel(R) ", "(R)", "(TM)", " Processor")


@lru_cache(64)
def short_name(name: str | None) -> str:
    name = printable(name or "")
    for word in _MAKERS:
        name = name.replace(word, "")
    return name


def _share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _figure(value: float | None, text: str, ink: str = "text") -> Span:
    return text, "muted" if value is None else ink


def _load(device: Device, hue: str) -> Span:
    load = device["utilization_percent"]
    return _figure(load, f"{format_number(load, '%'):>4}", hue)


def _memory(device: Device, unit: str) -> Line:
    used, total = device["memory_used_bytes"], device["memory_total_bytes"]
    share = _share(used, total) or 0
    text = UNKNOWN if used is None else f"{used / _GIB:.{1 if used < 99.9 * _GIB else 0}f}"
    whole = UNKNOWN if total is None else f"{total / _GIB:.{1 if total < 3.9 * _GIB else 0}f}"
    return [
        _figure(used, f"{text:>4}", "warning" if share > 0.95 else "text"),
        (f"/{whole}{unit}".ljust(4 + len(unit)), "muted"),
    ]


def _power(device: Device, with_limit: bool) -> Line:
    limit = device["power_limit_w"]
    unit = (f"/{limit:.0f} W" if limit else " W").ljust(6) if with_limit else " W"
    watts = device["power_w"]
    return [
        _figure(watts, f"{format_number(watts, decimals=int(0 < (watts or 0) < 9.9)):>4}"),
        (unit, "muted"),
    ]


def _temperature(device: Device) -> Line:
    degrees = device["temperature_c"]
    ink = "bad" if "thermal" in (device["throttle"] or ()) else "warning" if (degrees or 0) >= 85 else "text"
    return [_figure(degrees, " - " if degrees is None else f"{degrees:3.0f}", ink), ("°C", "muted")]


def _clock(device: Device) -> Line:
    return [_figure(device["clock_mhz"], f"{format_number(device['clock_mhz']):>4}"), (" MHz", "muted")]


def absence(device: Device) -> Span:
    """Why there are no figures."""
    if device["status"] == "stale":
        return f"stale: no answer for {device['age_s']:.0f} s", "warning"
    if device["status"] == "asleep":
        return "asleep: left so, to save power", "muted"
    return printable(device["status"]), "bad bold"


def alerts(device: Device) -> Line:
    """What needs attention, worst first."""
    found: list[Line] = []
    if errors := device["uncorrected_errors"]:
        found.append([(f"! {counted(errors, 'ECC error')}", "bad")])
    for reason in sorted(device["throttle"] or (), key=lambda reason: reason not in SLOWDOWNS):
        found.append([(f"! {reason}", "bad") if reason in SLOWDOWNS else (printable(reason), "muted")])
    return joined(found, (" ", "text"))


def heading(device: Device, label: Line, hue: str, width: int) -> list[Line]:
    """Two lines: name and load, then the rest."""
    name = [*label, (" " + short_name(device["name"]), "text")]
    if device["status"] != "ok":
        return [fit(name, width), fit([absence(device)], width)]
    bar = min(40, width // 4 + max(0, width - 60) // 4)
    load = [(" ", "text"), *gauge(_share(device["utilization_percent"], 100), bar, hue), (" ", "text")]
    room = width - bar - 6
    if trouble := alerts(device):
        name = [*fit(name, max(width_of(label), room - width_of(trouble) - 1)), (" ", "text"), *trouble]
    return [[*fit(name, room), *load, _load(device, f"{hue} bold")], _second_line(device, hue, width)]


def _second_line(device: Device, hue: str, width: int) -> Line:
    memory, power = _memory(device, " GiB"), _power(device, with_limit=True)
    both = width >= 56  # below that only memory has a gauge
    bar = min(24, (width - 50) // 2) if both else width - 40 - 4 * (width >= 47)
    used = _share(device["memory_used_bytes"], device["memory_total_bytes"])
    if bar >= 3:
        memory = [("mem " * (width >= 47), "muted"), *gauge(used, bar, f"{hue}/70"), (" ", "text"), *memory]
    if both:
        drawn = _share(device["power_w"], device["power_limit_w"])
        power = [("pwr ", "muted"), *gauge(drawn, bar, f"{hue}/70"), *power]
    return spread([*memory, (" ", "text"), *power], [*_temperature(device), _GAP, *_clock(device)], width)


def row_width(room: int) -> int:
    """How much of `room` the figures of a one-line device take."""
    return 49 if room >= 70 else 28 if room >= 34 else 14 if room >= 14 else 4


def row(device: Device, hue: str, width: int) -> Line:
    if device["status"] != "ok":
        return fit([absence(device)], width)
    slowed = device["uncorrected_errors"] or SLOWDOWNS.intersection(device["throttle"] or ())
    line = [_load(device, hue), ("!" if slowed else " ", "bad")]
    if width >= 49:
        line += [*_memory(device, " GiB"), *_temperature(device), (" ", "text"), *_power(device, True), _GAP]
        line += _clock(device)
    elif width >= 14:
        line += _memory(device, "G")
        line += [*_temperature(device), *_power(device, False)] if width >= 28 else []
    return fit(line, width) if width > 4 else line[:1]


def particulars(device: Device) -> list[tuple[str, str]]:
    """What only some devices report."""
    found = []
    if device["gtt_total_bytes"]:
        gtt = f"{format_bytes(device['gtt_used_bytes'])} of {format_bytes(device['gtt_total_bytes'])}"
        found.append(("GTT", gtt))
    if device["memory_shared"]:
        found.append(("memory", "shared with the host"))
    if device["slices"]:
        found.append(("MIG", counted(len(device["slices"]), "slice")))
    if device["fan_percent"] is not None:
        found.append(("fan", f"{format_number(device['fan_percent'], '%'):>4}"))
    if link := device["pcie"]:
        now = f"gen {format_number(link['generation'])} x{format_number(link['width'])}"
        best = f"gen {format_number(link['max_generation'])} x{format_number(link['max_width'])}"
        found.append(("PCIe", now if best in (now, "gen - x-") else f"{now} of {best}"))
    fixed, unfixed = device["corrected_errors"], device["uncorrected_errors"]
    if fixed or unfixed:
        found.append(("ECC", f"{format_number(fixed)} corrected, {format_number(unfixed)} not"))
    elif unfixed == 0:
        found.append(("ECC", "no errors"))
    if device["core_limit"] and device["core_limit"] != len(device["core_utilization_percent"] or ()):
        found.append(("limit", f"{device['core_limit']:g} cores"))
    return found


def extras(device: Device, hue: str, width: int, room: int) -> list[Line]:
    """At most `room` lines: each core's load, or the particulars."""
    facts = joined([(name + " ", "muted"), (text, "text")] for name, text in particulars(device))
    cores = device["core_utilization_percent"]
    if not cores:
        return [facts] if facts and room else []
    across = min(len(cores), max(1, width // 20))
    down = -(-len(cores) // across)
    if down + bool(facts) <= room:
        each = (width + 2) // across - 2
        cells = [_core(number, load, hue, each) for number, load in enumerate(cores)]
        return [joined(cells[line::down]) for line in range(down)] + ([facts] if facts else [])
    merged = -(-len(cores) // max(1, width - 10))
    peaks = [max(cores[at : at + merged]) for at in range(0, len(cores), merged)]
    return [
        [
            (pad(counted(len(cores), "core"), 10), "muted"),
            *graph(peaks, 100, 1, hue, stacked=True)[0],
            _GAP,
            *facts,
        ]
    ]


def _core(number: int, load: float, hue: str, width: int) -> Line:
    label = cut(f"core {number} " if width > 22 else f"{number:<3} ", width)
    return [
        (label, "muted"),
        *gauge(load / 100, max(1, width - len(label) - 5), f"{hue}/70"),
        (f"{load:4.0f}%", "text"),
    ]
