"""The sentences that say why a device's figures are missing or in doubt."""

import math
from collections.abc import Iterator

from accelmon.common.units import format_seconds
from accelmon.metering.energy import MIN_ENERGY_SPAN_S
from accelmon.metering.records import Telemetry
from accelmon.metering.tally import Tally
from accelmon.telemetry.metrics import FOLDED, LOAD, POWER
from accelmon.telemetry.sample import Process

_ROUGH_SHARE = 0.15  # of a command's time. A benchmark does the same work throughout, so any part will do


def name_of(process: Process) -> str:
    return ", ".join(filter(None, [f"PID {process['pid']}", process["user"]]))


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _share(seconds: float, span_s: float) -> str:
    return f"{format_seconds(seconds)} of {format_seconds(span_s)}"


def counter_note(device: str, tally: Tally) -> str | None:
    if not (watts := tally.energy.disagreement()):
        return None
    both = f"energy counter gives {watts[0]:.0f} W and its power sensor {watts[1]:.0f} W"
    return f"{device}'s {both}; the counter's figure is shown. See `accelmon doctor --verify`."


def _gaps(device: str, tally: Tally, kept: Telemetry, span_s: float) -> Iterator[str]:
    if missed_s := tally.missed_s(span_s):
        effect = "which its figures leave out" if tally.was_read(span_s) else "so its figures are unknown"
        yield f"{device} gave no reading for {_share(missed_s, span_s)}, {effect}."
        return
    for metric in FOLDED:
        read_s = tally.coverage[metric.key].read_s
        by_counter = metric is POWER and kept["energy_j"] is not None
        if read_s and not by_counter and (missed_s := tally.missed_s(span_s, read_s)):
            yield f"{device}'s {metric.label} could not be read for {_share(missed_s, span_s)}."


def _lags(device: str, tally: Tally, kept: Telemetry, span_s: float, steady: bool) -> Iterator[str]:
    read = {
        m: seen for m in (LOAD, POWER) if not tally.missed_s(span_s, (seen := tally.coverage[m.key]).read_s)
    }
    unknown = {m.label: seen.lag_s for m, seen in read.items() if m.kept_in(kept) is None}
    if POWER in read and span_s < MIN_ENERGY_SPAN_S:
        unknown["energy"] = 0.0
    if unknown:
        needed_s = math.ceil(1.5 * max(unknown.values()) + 0.5)
        yield f"It was too brief to tell {device}'s {_listed(list(unknown))}. About {needed_s} s would do."
    elif not steady and (lag_s := max((c.lag_s for c in read.values()), default=0)) > _ROUGH_SHARE * span_s:
        yield f"{device}'s sensors lag by up to {lag_s:g} s, so its means over so short a time are rough."


def device_notes(device: str, tally: Tally, kept: Telemetry, span_s: float, steady: bool) -> Iterator[str]:
    """`kept` are the figures that the result has."""
    if tally.latest is None:
        yield f"{device} gave no reading during the case. See `accelmon doctor`."
        return
    yield from _gaps(device, tally, kept, span_s)
    yield from _lags(device, tally, kept, span_s, steady)
    if apart := counter_note(device, tally):
        yield apart
    if tally.shared and tally.rival:
        yield f"{device}'s figures include another process: {name_of(tally.rival)}."
    if tally.latest["slices"]:
        yield f"{device} is split into MIG slices, and its figures are the whole card's."
