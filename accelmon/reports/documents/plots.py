"""A result's load and power over time, as SVG."""

import math
from collections.abc import Iterator
from html import escape

from accelmon.common.text import printable
from accelmon.common.units import format_clock
from accelmon.metering.records import Trace

Series = list[float | None]

_LEFT, _RIGHT, _TOP, _BOTTOM = 32, 298, 20, 110
_SIZE = "0 0 340 126"


def trace_plots(trace: Trace) -> list[str]:
    """One for each device that has readings. The CPU beside a GPU has one too: it may be what holds it up."""
    plots = []
    for device, series in trace["devices"].items():
        load, power = series.get("utilization_percent", []), series.get("power_w", [])
        if any(value is not None for value in load + power):
            parts = "".join(_parts(trace, printable(device), load, power))
            plots.append(f'<svg viewBox="{_SIZE}" role="img" aria-label="Load and power">{parts}</svg>')
    return plots


def _parts(trace: Trace, device: str, load: Series, power: Series) -> Iterator[str]:
    length = max([*trace["offsets_s"], *(end for _, end in trace["spans_s"]), 0.1])

    def across(offset: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * min(max(offset / length, 0), 1))

    for start, end in dict.fromkeys((across(start), across(end)) for start, end in trace["spans_s"]):
        yield f'<rect x="{start}" y="{_TOP}" width="{max(end - start, 1)}" height="{_BOTTOM - _TOP}"/>'
    watts = _round_up(max((value for value in power if value is not None), default=0))
    metered = any(value is not None for value in power)
    for share in (0, 0.5, 1):
        y = _height(share)
        yield f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'
        yield _text(_LEFT - 4, y + 3, f"{share:.0%}", "end", "load")
        if metered:
            yield _text(_RIGHT + 4, y + 3, f"{share * watts:g} W", "start", "power")
    yield _text(_LEFT, _TOP - 7, f"{device} load", "start", "load")
    yield _text(
        _RIGHT, _TOP - 7, "power" if metered else "no power reading", "end", "power" if metered else ""
    )
    yield _text(_LEFT, _BOTTOM + 13, "0", "start")
    yield _text(_RIGHT, _BOTTOM + 13, f"{length:.1f} s" if length < 60 else format_clock(length), "end")
    places = [across(offset) for offset in trace["offsets_s"]]
    for kind, series, top in (("power", power, watts), ("load", load, 100)):
        if path := _path(places, series, top):
            yield f'<path class="{kind}" d="{path}"/>'


def _path(places: list[int], series: Series, top: float) -> str:
    """A point for each step across, with the peak of its readings. What is unknown is a gap."""
    peaks: dict[int, float | None] = {}
    for x, value in zip(places, series, strict=False):
        peaks[x] = max((known for known in (peaks.get(x), value) if known is not None), default=None)
    steps, drawing = [], False
    for x, peak in peaks.items():
        if peak is not None:
            y = _height(peak / top)
            steps.append(f"L{x} {y}" if drawing else f"M{x} {y}h0")  # h0: a lone point shows as a dot
        drawing = peak is not None
    return "".join(steps)


def _height(share: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * min(max(share, 0), 1), 1)


def _round_up(value: float) -> float:
    step = 10.0 ** math.floor(math.log10(max(value, 1)))
    return max(math.ceil(value / step), 1) * step


def _text(x: float, y: float, text: str, anchor: str, kind: str = "") -> str:
    return f'<text x="{x}" y="{y:g}" text-anchor="{anchor}" class="{kind}">{escape(text)}</text>'
