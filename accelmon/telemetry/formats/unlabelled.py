"""How many cards take turns in a log whose rows do not say which card they are."""

from itertools import pairwise
from statistics import median_low

from accelmon.common.text import counted
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import Row

LOOK_AHEAD = 200
_MOST_CARDS = 16
_ROUND_GAP_S = 0.25  # the rows of one round are closer than this


def _from_bursts(gaps: list[float]) -> int | None:
    """The rows of a round come within milliseconds, and then the tool sleeps."""
    for count in range(2, min(_MOST_CARDS, len(gaps)) + 1):
        *within, between = (median_low(gaps[place::count]) for place in range(count))
        if max(within) < _ROUND_GAP_S and between > 3 * max(*within, 0.002):
            return count
    return None


def _from_models(rows: list[Row]) -> int:
    """Unlike cards come round in order."""
    models = [(row.device["name"], row.device["memory_total_bytes"]) for row in rows]
    periods = range(1, min(_MOST_CARDS, len(models)) + 1)
    return next((count for count in periods if models[count:] == models[:-count]), 1)


def count_devices(rows: list[Row], headers: list[int], lines: Lines) -> int:
    """`headers` is where the header stood among `rows`. A guess is noted as one."""
    times = [row.time for row in rows if row.time is not None]
    gaps = [later - earlier for earlier, later in pairwise(times)] if len(times) == len(rows) else []
    rounds = {later - earlier for earlier, later in pairwise(headers)}
    per_header = rounds.pop() if len(rounds) == 1 else 0
    if len(rows) == 1 or (gaps and min(gaps) >= _ROUND_GAP_S):
        return 1
    if count := _from_bursts(gaps):
        pass
    elif 0 < per_header <= _MOST_CARDS and len(rows) - headers[-1] <= per_header:
        count = per_header
    elif len(rows) <= _MOST_CARDS and sum(gaps) < _ROUND_GAP_S:
        count = len(rows)
    else:
        count = _from_models(rows)
    lines.note(
        "log-no-index",
        f"The rows do not say which card they are, and are read as {counted(count, 'card')}. "
        "To be certain, add index to --query-gpu.",
    )
    return count
