"""One device's newest reading, as lines. Every figure has a fixed width, so that nothing jumps."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import Any, TypeVar

from accelmon.common.text import counted, printable
from accelmon.common.units import UNKNOWN
from accelmon.metering.rules import is_barely_used, slowdowns
from accelmon.metering.trace import Series
from accelmon.reports.monitoring.readings import CLOCK, is_troubled, particulars, status_cell
from accelmon.telemetry.metrics import (
    LOAD,
    MEMORY,
    MEMORY_ACTIVITY,
    POWER,
    SM,
    TEMPERATURE,
    TENSOR,
    TRAFFIC,
    Metric,
)
from accelmon.telemetry.sample import Device
from accelmon.tui.drawing.charts import gauge, graph_rows, plot
from accelmon.tui.drawing.lines import (
    TONES,
    Line,
    Span,
    Spans,
    cell_len,
    cut,
    fit,
    joined,
    pad,
    spread,
    width_of,
)

T = TypeVar("T")

_GIB = 2**30
_MOST_REMEMBERED = 1000
_NO_PARTICULARS = {  # the keys that change often, and are not among them or are drawn apart
    *(
        metric.key
        for metric in (LOAD, MEMORY, POWER, TEMPERATURE, CLOCK, SM, TENSOR, MEMORY_ACTIVITY, *TRAFFIC)
    ),
    *("age_s", "energy_counter_j", "activity_lag_s", "processes", "core_utilization_percent"),
}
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


def _remembered(*keys: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """For what draws from these readings alone: it is called again only when one of them has changed."""
    read = itemgetter(*keys)

    def remembering(draw: Callable[..., T]) -> Callable[..., T]:
        last: dict[object, tuple[object, T]] = {}

        def recall(device: Device, *options: object) -> T:
            values, slot = read(device), (device["id"], device["uuid"], options)
            kept = last.get(slot)
            if kept is None or kept[0] != values:
                if len(last) > _MOST_REMEMBERED:
                    last.clear()
                kept = last[slot] = values, draw(device, *options)
            return kept[1]

        return recall

    return remembering


def _share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _figure(device: Mapping[str, Any], metric: Metric, ink: str = "text", unit: str | None = None) -> Line:
    """The unit is a span of its own, so that it is not sent again when the number changes."""
    value = metric.of(device)
    number = metric.text(value).removesuffix(metric.unit).strip()
    return [(f"{number:>4}", "muted" if value is None else ink), (unit or f" {metric.unit}", "muted")]


def _load(load: float | None, hue: str) -> Span:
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


def heading(device: Device, label: Spans, hue: str, width: int) -> list[Line]:
    """Two lines: name, load and activity, then the rest."""
    if device["status"] != "ok":
        return [fit([*label, (" " + short_name(device["name"]), "text")], width), _absence(device, width)]
    activity = _activity(device)
    name, bar, fitting = _name(device, label, width, bool(activity))
    load = device["utilization_percent"]
    loaded = _load_gauge(None if load is None else round(load), bar, hue)
    first = name + (_slices(device, bar + 5) if device["slices"] else loaded) + activity[: 2 * fitting]
    before, bar, after = _beside_power(device, hue, width)
    watts, limit = device["power_w"], device["power_limit_w"]
    drawn = gauge(_share(watts, limit), bar, f"{hue}/70") if bar else []
    return [first, before + drawn + _watts(watts and round(watts, 1 if watts < 9.95 else 0)) + after]


@_remembered("name", "throttle", "uncorrected_errors")
def _name(device: Device, label: Spans, width: int, has_activity: bool) -> tuple[Line, int, int]:
    """With the width that it leaves for the gauge, and how many kinds of activity fit."""
    name, trouble = [*label, (" " + short_name(device["name"]), "text")], alerts(device)
    spare = width - width_of(name) - width_of(trouble) - 6
    # The first is worth part of the name, and the others only part of the gauge.
    ends = accumulate(len(words) + 6 for words in _ACTIVITY.values() if has_activity)
    fitting = [0, *(end for end in ends if end <= max(_SM_WIDTH, spare - _LEAST_BAR))]
    bar = min(40, width // 4 + max(0, width - 60) // 4)
    bar = min(bar, max(_LEAST_BAR, spare - fitting[-1])) if has_activity else bar
    room = width - bar - 6 - fitting[-1]
    if trouble:
        name = [*fit(name, max(width_of(label), room - width_of(trouble) - 1)), (" ", "text"), *trouble]
    return [*fit(name, room), (" ", "text")], bar, len(fitting) - 1


@lru_cache(2048)
def _load_gauge(load: int | None, bar: int, hue: str) -> Line:
    return [*gauge(_share(load, 100), bar, hue), (" ", "text"), _load(load, f"{hue} bold")]


def _slices(device: Device, width: int) -> Line:
    """A MIG card has no load. In its place goes each slice's SM activity, if all of them fit."""
    shares = [part["sm_activity_percent"] for part in device["slices"] or ()]
    each = "".join(f"{SM.text(share):>5}" for share in shares)
    each *= len(each) + 3 <= width and any(share is not None for share in shares)
    return [("MIG".rjust(width - len(each)), "muted"), *([(each, "text")] if each else [])]


@lru_cache(2048)
def _watts(watts: float | None) -> Line:
    return _figure({POWER.key: watts}, POWER)[:1]


def _activity(device: Device) -> Line:
    """Of a card that tells how much of it works: a name and a figure for each kind."""
    if (sm := device["sm_activity_percent"]) is None:
        return []
    barely = is_barely_used(device["utilization_percent"], sm, device["memory_activity_percent"])
    line: Line = _activity_figures(device, barely)
    return line


@_remembered(SM.key, TENSOR.key, MEMORY_ACTIVITY.key)
def _activity_figures(device: Device, barely_used: bool) -> Line:
    return [
        span
        for metric, name in _ACTIVITY.items()
        for span in (
            (f"  {name}", "muted"),
            (
                f"{metric.text(metric.of(device)):>4}",
                "warning bold" if barely_used and metric is SM else "text",
            ),
        )
    ]


@_remembered(
    "memory_used_bytes", "memory_total_bytes", "power_limit_w", "temperature_c", "throttle", CLOCK.key
)
def _beside_power(device: Device, hue: str, width: int) -> tuple[Line, int, Line]:
    """The second line, before and after the power and its gauge, whose width is between the two."""
    memory = _memory(device, " GiB")
    both = width >= 56  # below that only memory has a gauge
    bar = min(24, (width - 50) // 2) if both else width - 40 - 4 * (width >= 47)
    used = _share(device["memory_used_bytes"], device["memory_total_bytes"])
    if bar >= 3:
        memory = [("mem " * (width >= 47), "muted"), *gauge(used, bar, f"{hue}/70"), (" ", "text"), *memory]
    before = [*memory, (" pwr " if both else " ", "muted")]
    room = width - width_of(before) - bar * both - 4
    return (
        before,
        bar * both,
        spread(_power(device)[1:], [*_temperature(device), _GAP, *_figure(device, CLOCK)], room),
    )


def row_width(room: int, with_activity: bool) -> int:
    """How much of `room` the figures of a one-line device take."""
    activity = _SM_WIDTH * (with_activity and room >= 4 + _SM_WIDTH)
    return activity + next((width for width in _ROW_WIDTHS if width <= room - activity), 4)


def row(device: Device, hue: str, width: int) -> Line:
    if device["status"] != "ok":
        return _absence(device, width)
    load = _slices(device, 4) if device["slices"] else [_load(LOAD.of(device), hue)]
    line = [*load, ("!" if is_troubled(device) else " ", "bad")]
    rest = width if width in _ROW_WIDTHS else width - _SM_WIDTH
    if rest < width:
        activity = _activity(device)
        line += [("SM", "muted"), activity[1], _GAP] if activity else [(" " * _SM_WIDTH, "text")]
    if rest >= 49:
        line += [*_memory(device, " GiB"), *_temperature(device), (" ", "text"), *_power(device), _GAP]
        line += _figure(device, CLOCK)
    elif rest >= 14:
        line += _memory(device, "G")
        line += [*_temperature(device), *_figure(device, POWER)] if rest >= 28 else []
    return fit(line, width) if rest > 4 else line[:1] if rest == width else fit(line[:-1], width)


@_remembered(*(Device.__annotations__.keys() - _NO_PARTICULARS))
def _particulars(device: Device) -> list[tuple[str, str]]:
    known = particulars(device)
    names = dict.fromkeys(["MIG", "GTT", "PCIe", *known])
    own = [metric.label for metric in (*_ACTIVITY, *TRAFFIC)]
    return [(name, known[name].rjust(4)) for name in names if name in known and name not in own]


@_remembered(*(metric.key for metric in (*_ACTIVITY, *TRAFFIC)))
def _facts(device: Device, above: int, particular: tuple[tuple[str, str], ...], width: int) -> list[Line]:
    """A line of those that fit, less the kinds of activity that are `above`. Or no line."""

    def figures(names: Iterable[tuple[Metric, str]], cells: int) -> list[tuple[str, str]]:
        return [
            (name, m.text(value).rjust(cells)) for m, name in names if (value := m.of(device)) is not None
        ]

    link = next((place + 1 for place, (name, _) in enumerate(particular) if name == "PCIe"), 0)
    traffic = figures(((m, m.label.removeprefix("PCIe " * bool(link))) for m in TRAFFIC), 9)
    pairs = [*figures(list(_ACTIVITY.items())[above:], 4), *particular[:link], *traffic, *particular[link:]]
    # A figure that is cut short would read as another.
    ends = accumulate(len(name) + cell_len(text) + 3 for name, text in pairs)
    parts = [
        [(f"{n} ", "muted"), (text, "text")]
        for (n, text), end in zip(pairs, ends, strict=True)
        if end <= width + 2
    ]
    return [fit(joined(parts), width)] if parts else []


def extras(device: Device, label: Spans, hue: str, width: int, room: int) -> list[Line]:
    """At most `room` lines, for under its heading: each core's load, and the particulars."""
    above = _name(device, label, width, True)[2] if device["sm_activity_percent"] is not None else 0
    particular = tuple(_particulars(device))
    facts: list[Line] = _facts(device, above, particular, width)
    cores = device["core_utilization_percent"]
    if not cores:
        return facts if room else []
    across = min(len(cores), max(1, width // 20))
    down = -(-len(cores) // across)
    if down + len(facts) <= room:
        each = (width + 2) // across - 2
        cells = [_core(number, round(load), hue, each) for number, load in enumerate(cores)]
        return [fit(joined(cells[line::down]), width) for line in range(down)] + facts
    merged = -(-len(cores) // max(1, width - 10))
    groups = [cores[at : at + merged] for at in range(0, len(cores), merged)]
    series = Series([sum(group) / len(group) for group in groups], list(map(max, groups)))
    (loads,) = plot(graph_rows(series, 100, 1, stacked=True), hue)
    beside = next(iter(_facts(device, above, particular, width - 12 - len(groups))), [])
    return [
        fit(
            [(pad(counted(len(cores), "core"), 10), "muted"), *loads, *([_GAP, *beside] if beside else [])],
            width,
        )
    ]


@lru_cache(1024)
def _core(number: int, load: float, hue: str, width: int) -> Line:
    label = cut(f"core {number} " if width > 22 else f"{number:<3} ", width)
    return [
        (label, "muted"),
        *gauge(load / 100, max(1, width - len(label) - 5), f"{hue}/70"),
        (f"{load:4.0f}%", "text"),
    ]
