"""A result's load and power over time, as SVG."""

import math
from collections.abc import Iterator
from html import escape
from itertools import groupby

from accelmon.common.text import printable
from accelmon.common.units import format_clock
from accelmon.metering.records import Trace
from accelmon.metering.trace import GAP, Series, columns_of, has_means
from accelmon.telemetry.metrics import LOAD, POWER

_LEFT, _RIGHT, _TOP, _BOTTOM = 32, 298, 20, 110
_COLUMN = 2
_SIZE = "0 0 340 126"


def trace_plots(trace: Trace) -> list[str]:
    """One for each device that has readings. The CPU beside a GPU has one too: it may be what holds it up."""
    length = max([*trace["offsets_s"], *(end for _, end in trace["spans_s"]), 0.1])
    count = (_RIGHT - _LEFT) // _COLUMN
    series = {
        device: [columns_of(trace, device, metric.key, length / count, count) for metric in (LOAD, POWER)]
        for device in trace["devices"]
    }
    watts = _round_up(max([0, *(max(power.peaks) for _, power in series.values())]))  # one axis for all
    return [
        f'<svg viewBox="{_SIZE}" role="img" aria-label="Load and power">'
        f"{''.join(_parts(trace, printable(device), length, load, power, watts))}</svg>"
        for device, (load, power) in series.items()
        if max(load.peaks + power.peaks) > GAP
    ]


def _parts(
    trace: Trace, device: str, length: float, load: Series, power: Series, watts: float
) -> Iterator[str]:
    def across(offset: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * min(max(offset / length, 0), 1))

    for start, end in dict.fromkeys((across(start), across(end)) for start, end in trace["spans_s"]):
        yield f'<rect x="{start}" y="{_TOP}" width="{max(end - start, 1)}" height="{_BOTTOM - _TOP}"/>'
    metered = max(power.peaks) > GAP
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
    key = "mean solid, peak faint" if has_means(trace) else "peaks only: no means were kept"
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 13, key, "middle")
    for kind, series, top in (("load", load, 100), ("power", power, watts)):
        for name, values in ((f"{kind} peak", series.peaks), (kind, series.means)):
            if path := _path(values, top, filled=kind == "load"):
                yield f'<path class="{name}" d="{path}"/>'


def _path(values: list[float], top: float, filled: bool) -> str:
    """A step for each column. What is unknown is a gap."""
    steps, x = [], _LEFT
    for known, stretch in groupby(values, lambda value: value != GAP):
        heights = [_height(value / top) for value in stretch]
        if known:
            steps.append(f"M{x} {_BOTTOM if filled else heights[0]}")
            steps += [f"V{y:g}h{_COLUMN * len(list(run))}" for y, run in groupby(heights)]
            steps.append(f"V{_BOTTOM}" * filled)
        x += _COLUMN * len(heights)
    return "".join(steps)


def _height(share: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * min(max(share, 0), 1), 1)


def _round_up(value: float) -> float:
    step = 10.0 ** math.floor(math.log10(max(value, 1)))
    return max(math.ceil(value / step), 1) * step


def _text(x: float, y: float, text: str, anchor: str, kind: str = "") -> str:
    return f'<text x="{x}" y="{y:g}" text-anchor="{anchor}" class="{kind}">{escape(text)}</text>'
