"""One device's newest reading, as lines. Every figure has a fixed width, so that nothing jumps."""

from functools import lru_cache
from itertools import accumulate

from accelmon.common.text import counted, printable
from accelmon.common.units import UNKNOWN
from accelmon.metering.rules import is_barely_used, slowdowns
from accelmon.metering.trace import Series
from accelmon.reports.readings import CLOCK, is_troubled, particulars, status_cell
from accelmon.telemetry.metrics import LOAD, MEMORY_ACTIVITY, POWER, SM, TEMPERATURE, TENSOR, TRAFFIC, Metric
from accelmon.telemetry.sample import Device
from accelmon.tui.drawing.charts import gauge, graph
from accelmon.tui.drawing.lines import TONES, Line, Span, cut, fit, joined, pad, spread, width_of

_GIB = 2**30
_GAP = ("  ", "text")
_ACTIVITY = {SM: "SM", TENSOR: "tensor", MEMORY_ACTIVITY: "mem busy"}
_LEAST_BAR, _SM_WIDTH = 6, 8
_ROW_WIDTHS = (49, 28, 14, 4)
_MAKERS = ("NVIDIA ", "GeForce ", "AMD ", "Intel(R) ", "(R)", "(TM)", " Processor")


@lru_cache(64)
def short_name(name: str | None) -> str:
    name = printable(name or "")
    for word in _MAKERS:
        name = name.replace(word, "")
    return name


def _share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _figure(device: Device, metric: Metric, ink: str = "text", unit: str | None = None) -> Line:
    """The unit is a span of its own, so that it is not sent again when the number changes."""
    value = metric.of(device)
    number = metric.text(value).removesuffix(metric.unit).strip()
    return [(f"{number:>4}", "muted" if value is None else ink), (unit or f" {metric.unit}", "muted")]


def _load(device: Device, hue: str) -> Span:
    load = LOAD.of(device)
    return f"{LOAD.text(load):>4}", "muted" if load is None else hue


def _memory(device: Device, unit: str) -> Line:
    """Always in GiB, so that its width holds."""
    used, total = device["memory_used_bytes"], device["memory_total_bytes"]
    share = _share(used, total) or 0
    text = UNKNOWN if used is None else f"{used / _GIB:.{1 if used < 99.9 * _GIB else 0}f}"
    whole = UNKNOWN if total is None else f"{total / _GIB:.{1 if total < 3.9 * _GIB else 0}f}"
    ink = "muted" if used is None else "warning" if share > 0.95 else "text"
    return [(f"{text:>4}", ink), (f"/{whole}{unit}".ljust(4 + len(unit)), "muted")]


def _power(device: Device) -> Line:
    limit = device["power_limit_w"]
    return _figure(device, POWER, unit=(f"/{POWER.text(limit)}" if limit else " W").ljust(6))


def _temperature(device: Device) -> Line:
    degrees = device["temperature_c"]
    ink = "bad" if "thermal" in (device["throttle"] or ()) else "warning" if (degrees or 0) >= 85 else "text"
    (number, ink), unit = _figure(device, TEMPERATURE, ink, TEMPERATURE.unit)
    return [(" - " if degrees is None else number[1:], ink), unit]


def _absence(device: Device, width: int) -> Line:
    status = status_cell(device)
    return fit([(status.text, TONES[status.tone] + " bold" * (status.tone == "bad"))], width)


def alerts(device: Device) -> Line:
    """What needs attention, worst first."""
    found: list[Line] = []
    if errors := device["uncorrected_errors"]:
        found.append([(f"! {counted(errors, 'ECC error')}", "bad")])
    slowing = slowdowns(device["throttle"])
    found += [[(f"! {reason}", "bad")] for reason in slowing]
    found += [[(printable(reason), "muted")] for reason in device["throttle"] or () if reason not in slowing]
    return joined(found, (" ", "text"))


def heading(device: Device, label: Line, hue: str, width: int) -> list[Line]:
    """Two lines: name, load and activity, then the rest."""
    name = [*label, (" " + short_name(device["name"]), "text")]
    if device["status"] != "ok":
        return [fit(name, width), _absence(device, width)]
    bar = min(40, width // 4 + max(0, width - 60) // 4)
    trouble, activity = alerts(device), _activity(device)
    if activity:  # the first is worth part of the name, and the others only part of the gauge
        spare = width - width_of(name) - width_of(trouble) - 6
        activity = _whole(activity, max(_SM_WIDTH * (width >= 34), spare - _LEAST_BAR), gap=0)
        bar = min(bar, max(_LEAST_BAR, spare - sum(map(width_of, activity))))
    after = [span for part in activity for span in part]
    load = [(" ", "text"), *gauge(_share(device["utilization_percent"], 100), bar, hue), (" ", "text")]
    room = width - bar - 6 - width_of(after)
    if trouble:
        name = [*fit(name, max(width_of(label), room - width_of(trouble) - 1)), (" ", "text"), *trouble]
    return [[*fit(name, room), *load, _load(device, f"{hue} bold"), *after], _second_line(device, hue, width)]


def _activity(device: Device) -> list[Line]:
    """Of a card that tells how much of it works."""
    if (sm := SM.of(device)) is None:
        return []
    inks = {SM: "warning bold"} if is_barely_used(LOAD.of(device), sm, MEMORY_ACTIVITY.of(device)) else {}
    return [
        [(f"  {name}", "muted"), (f"{metric.text(metric.of(device)):>4}", inks.get(metric, "text"))]
        for metric, name in _ACTIVITY.items()
    ]


def _whole(parts: list[Line], room: int, gap: int) -> list[Line]:
    """The first that fit. A figure that is cut short would read as another."""
    ends = accumulate(width_of(part) + gap for part in parts)
    return [part for part, end in zip(parts, ends, strict=True) if end - gap <= room]


def _second_line(device: Device, hue: str, width: int) -> Line:
    memory, power = _memory(device, " GiB"), _power(device)
    both = width >= 56  # below that only memory has a gauge
    bar = min(24, (width - 50) // 2) if both else width - 40 - 4 * (width >= 47)
    used = _share(device["memory_used_bytes"], device["memory_total_bytes"])
    if bar >= 3:
        memory = [("mem " * (width >= 47), "muted"), *gauge(used, bar, f"{hue}/70"), (" ", "text"), *memory]
    if both:
        drawn = _share(device["power_w"], device["power_limit_w"])
        power = [("pwr ", "muted"), *gauge(drawn, bar, f"{hue}/70"), *power]
    right = [*_temperature(device), _GAP, *_figure(device, CLOCK)]
    return spread([*memory, (" ", "text"), *power], right, width)


def row_width(room: int, with_activity: bool) -> int:
    """How much of `room` the figures of a one-line device take."""
    activity = _SM_WIDTH * (with_activity and room >= 4 + _SM_WIDTH)
    return activity + next((width for width in _ROW_WIDTHS if width <= room - activity), 4)


def row(device: Device, hue: str, width: int) -> Line:
    if device["status"] != "ok":
        return _absence(device, width)
    line = [_load(device, hue), ("!" if is_troubled(device) else " ", "bad")]
    rest = width if width in _ROW_WIDTHS else width - _SM_WIDTH
    if rest < width:
        activity = _activity(device)
        line += [("SM", "muted"), activity[0][1], _GAP] if activity else [(" " * _SM_WIDTH, "text")]
    if rest >= 49:
        line += [*_memory(device, " GiB"), *_temperature(device), (" ", "text"), *_power(device), _GAP]
        line += _figure(device, CLOCK)
    elif rest >= 14:
        line += _memory(device, "G")
        line += [*_temperature(device), *_figure(device, POWER)] if rest >= 28 else []
    return fit(line, width) if rest > 4 else line[:1] if rest == width else fit(line[:-1], width)


def _facts(device: Device, above: Line) -> list[Line]:
    """Its particulars in short, less those in the line `above`."""
    known, shown = particulars(device), {text.strip() for text, _ in above}
    parts = [(name, known.pop(metric.label, None), 4) for metric, name in _ACTIVITY.items()]
    parts += [(name, known.pop(name, None), 0) for name in ("MIG", "GTT", "PCIe")]
    parts += [
        (m.label.removeprefix("PCIe " * bool(device["pcie"])), known.pop(m.label, None), 9) for m in TRAFFIC
    ]
    parts += [(name, text, 4) for name, text in known.items()]
    return [
        [(f"{name} ", "muted"), (text.rjust(width), "text")]
        for name, text, width in parts
        if text and name not in shown
    ]


def extras(device: Device, hue: str, width: int, room: int, above: Line) -> list[Line]:
    """At most `room` lines: each core's load, or the particulars."""
    particular = _facts(device, above)
    facts = joined(_whole(particular, width, gap=2))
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
    groups = [cores[at : at + merged] for at in range(0, len(cores), merged)]
    series = Series([sum(group) / len(group) for group in groups], list(map(max, groups)))
    (loads,) = graph(series, 100, 1, hue, stacked=True)
    facts = joined(_whole(particular, width - 12 - len(groups), gap=2))
    return [[(pad(counted(len(cores), "core"), 10), "muted"), *loads, _GAP, *facts]]


def _core(number: int, load: float, hue: str, width: int) -> Line:
    label = cut(f"core {number} " if width > 22 else f"{number:<3} ", width)
    return [
        (label, "muted"),
        *gauge(load / 100, max(1, width - len(label) - 5), f"{hue}/70"),
        (f"{load:4.0f}%", "text"),
    ]
