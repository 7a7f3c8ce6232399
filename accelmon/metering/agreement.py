"""Do our figures for a card agree with another program's, and with each other?"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean, quantiles
from typing import Literal, NamedTuple, TypedDict

from accelmon.common.units import UNKNOWN, format_quantity, format_seconds
from accelmon.metering.records import SCHEMA, Result
from accelmon.metering.tally import Tally
from accelmon.telemetry.metrics import LOAD, METRICS, POWER, Metric
from accelmon.telemetry.sample import WORST_LAG_S, Device, has_false_power

Verdict = Literal["agree", "differ", "skipped"]
Series = Sequence[tuple[float, Device]]  # one card's readings, with when each was taken

# How far apart two readings of the same moment may be: an amount, and a share.
_MOVING = {
    "utilization_percent": (5, 0.0),
    "memory_used_bytes": (2**21, 0.01),
    "power_w": (3, 0.05),
    "temperature_c": (2, 0.0),
    "clock_mhz": (15, 0.05),
}
_STEADY = {"memory_total_bytes": (2**21, 0.0), "power_limit_w": (1, 0.0)}
_BEFORE_S, _AFTER_S = 1.2, 0.6  # a tool's power may be a second's mean, and we read heat twice a second
_RATES_APART, _ENERGIES_APART = 0.10, 0.10
_FEWEST_CHANGES = 6


class Comparison(TypedDict):
    schema: int
    device: str
    subject: str
    ours: str
    theirs: str
    against: str
    verdict: Verdict
    note: str | None


class Sighting(NamedTuple):
    """A card as its vendor's tool showed it, at some time between these two."""

    began: float
    ended: float
    card: Device


def comparison(
    device: str,
    subject: str,
    agrees: bool | None,
    ours: str = UNKNOWN,
    theirs: str = UNKNOWN,
    against: str = "",
    note: str | None = None,
) -> Comparison:
    verdict: Verdict = "skipped" if agrees is None else "agree" if agrees else "differ"
    return Comparison(
        schema=SCHEMA,
        device=device,
        subject=subject,
        ours=ours,
        theirs=theirs,
        against=against,
        verdict=verdict,
        note=note,
    )


def skipped(device: str, subject: str, why: str) -> Comparison:
    return comparison(device, subject, None, note=why)


def _beside(metric: Metric, series: Series, seen: Sighting) -> tuple[bool, float | None, float] | None:
    """Whether the tool's figure lies within ours of that time, with our nearest and its own."""
    theirs = metric.of(seen.card)
    around = [card for time, card in series if seen.began - _BEFORE_S <= time <= seen.ended + _AFTER_S]
    if theirs is None:
        return None
    if all(card["status"] == "asleep" for card in around):
        return None
    if not (ours := [value for card in around if (value := metric.of(card)) is not None]):
        return False, None, theirs
    amount, share = (_MOVING | _STEADY)[metric.key]
    slack = amount + share * theirs
    return min(ours) - slack <= theirs <= max(ours) + slack, min(ours, key=lambda v: abs(v - theirs)), theirs


def readings(
    device: str, phase: str, series: Series, seen: Sequence[Sighting], tool: str
) -> Iterator[Comparison]:
    """A figure agrees if it does in at least half of the sightings."""
    for key in _MOVING | _STEADY if phase == "idle" else _MOVING:
        metric = METRICS[key]
        if metric is POWER and any(has_false_power(sighting.card) for sighting in seen):
            yield skipped(device, f"power, {phase}", f"{tool} gives a power that the card cannot draw.")
        elif pairs := [pair for sighting in seen if (pair := _beside(metric, series, sighting))]:
            agrees, ours, theirs = sorted(pairs, key=lambda pair: pair[0])[len(pairs) // 2]
            subject = f"{metric.label}, {phase}" if key in _MOVING else metric.label
            yield comparison(device, subject, agrees, metric.text(ours), metric.text(theirs), tool)


def rates(device: str, ours: float, theirs: float) -> Comparison:
    texts = (format_quantity(rate, "FLOP/s") for rate in (ours, theirs))
    agrees = abs(ours - theirs) <= _RATES_APART * max(ours, theirs)
    return comparison(device, "matmul rate", agrees, next(texts), next(texts), "a bare script")


def energy(device: str, series: Series) -> Comparison:
    """`series` is of a steady load, as some cards' power sensors see only a part of the time."""
    by_counter, by_power = Tally(), Tally()
    for time, card in series:
        by_counter.add(time, {**card, "power_w": None})
        by_power.add(time, {**card, "energy_counter_j": None})
    counted, summed = by_counter.energy.total()[0], by_power.energy.total()[0]
    if summed.value is None or all(card["energy_counter_j"] is None for _, card in series):
        return skipped(device, "energy", "It needs both an energy counter and a power sensor.")
    joules = None if counted.value is None else counted.value * summed.seconds
    agrees = joules is not None and abs(joules - summed.total) <= _ENERGIES_APART * max(joules, summed.total)
    texts = format_quantity(joules, "J"), format_quantity(summed.total, "J")
    return comparison(device, "energy counter", agrees, *texts, "summed power")


def refresh_s(series: Series, key: str) -> float | None:
    """A value that stays the same hides a refresh, so only the shorter times between changes tell."""
    known = [
        (time - card["age_s"], value) for time, card in series if (value := METRICS[key].of(card)) is not None
    ]
    changes = [time for (_, before), (time, value) in pairwise(known) if value != before]
    if len(changes) < _FEWEST_CHANGES:
        return None
    gaps = [later - earlier for earlier, later in pairwise(changes)]
    short_s = quantiles(gaps, n=4, method="inclusive")[0]
    return fmean(gap for gap in gaps if gap <= 1.5 * short_s)


def paces(device: str, series: Series, poll_s: float) -> Iterator[Comparison]:
    """Each sensor must be refreshed within the lag that the meter allows for."""
    last = next((card for _, card in reversed(series) if card["status"] == "ok"), None)
    for metric in (LOAD, POWER, METRICS["energy_counter_j"]) if last else ():
        if not last or metric.of(last) is None:
            continue
        subject, period_s = f"{metric.label} refresh", refresh_s(series, metric.key)
        if period_s is None:
            yield skipped(device, subject, "It changed too seldom to tell.")
            continue
        lag_s = dict(last).get(metric.lag)
        allowed_s = max(poll_s, lag_s if isinstance(lag_s, int | float) else WORST_LAG_S)
        texts = f"≤ {format_seconds(allowed_s)}", format_seconds(period_s)
        yield comparison(device, subject, period_s <= allowed_s + 2 * poll_s, *texts, "polling")


def workload(device: str, result: Result, limit_s: float) -> Comparison:
    """Its output is held against the host's by its own check. `limit_s` is the time that it was allowed."""
    status, rate = result["status"], result["rate"]
    if status in ("unsupported", "out-of-memory"):
        return skipped(device, result["workload"], result["message"] or status)
    if status == "timeout":
        if result["ended"] - result["started"] < limit_s:
            return skipped(device, result["workload"], "The two minutes were over.")
        return comparison(
            device, result["workload"], False, status, note=f"It had not ended after {limit_s:g} s."
        )
    ours = format_quantity(rate["value"], rate["unit"]) if rate else status
    doubts = [flag for flag in result["flags"] if flag == "implausible"]
    sound = status == "ok" and not doubts
    note = None if sound else result["message"] or " ".join(doubts) or None
    return comparison(device, result["workload"], sound, ours, against="its own check", note=note)
