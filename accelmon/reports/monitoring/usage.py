"""What `accelmon usage` prints."""

import time
from collections import Counter

from accelmon.common.units import UNKNOWN, format_bytes, format_quantity, format_span
from accelmon.history.usage import DeviceUsage, Period, Usage, UserUsage
from accelmon.metering.spans import is_whole
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.telemetry.metrics import POWER

_USER_COLUMNS = [
    Column("user", wrap_at=16),
    Column("device"),
    Column("hours held", right=True),
    Column("of them idle", right=True),
    Column("peak memory", right=True),
]
_DEVICE_COLUMNS = [
    Column("device"),
    Column("name", spare=1, wrap_at=24),
    Column("hours recorded", right=True),
    Column("energy", right=True),
    Column("mean power", right=True),
]


def _hours(seconds: float) -> str:
    return "<0.01" if 0 < seconds < 18 else f"{seconds / 3600:.2f}"


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _headline(period: Period) -> Note:
    span_s, recorded_s, last = period["end"] - period["start"], period["recorded_s"], period["last_recorded"]
    when = f"From {_when(period['start'])} to {_when(period['end'])}"
    if not recorded_s:
        return Note(
            f"{when}, nothing was recorded." + (f" The history ends at {_when(last)}." if last else ""),
            "warn",
        )
    share = min(100, int(100 * recorded_s / span_s)) or "under 1"
    text = f"{when}: {format_span(recorded_s)} of {format_span(span_s)} recorded ({share}%)."
    return (
        Note(text)
        if is_whole(recorded_s, span_s)
        else Note(f"{text} The figures are of that time only.", "warn")
    )


def _idle(row: UserUsage) -> str:
    if row["idle_s"] is not None:
        return _hours(row["idle_s"])
    return f"at least {_hours(row['least_idle_s'])}" if row["least_idle_s"] >= 18 else UNKNOWN


def _doubts(usage: Usage, labels: dict[tuple[str, str | None], str]) -> list[Block]:
    doubts: dict[str, list[str]] = {}
    for row in usage.devices:
        label, recorded_s = labels[row["device"], row["uuid"]], row["recorded_s"]
        if row["device"] != "cpu" and not is_whole(row["holders_known_s"], recorded_s):
            why = f"For {format_span(recorded_s - row['holders_known_s'])}, the driver did not say who held"
            doubts.setdefault(why, []).append(label)
        if row["energy_j"] is not None and not is_whole(row["energy_s"], recorded_s):
            why = f"For {format_span(recorded_s - row['energy_s'])}, no energy is known of"
            doubts.setdefault(why, []).append(label)
    notes = [f"{why} {', '.join(cards)}." for why, cards in doubts.items()]
    if any(row["idle_s"] is None for row in usage.users):
        notes.append(
            "Idle time is not known where a card was busy and its driver did not say whose work it was."
        )
    return [Note(note, "warn") for note in notes]


def _energy(row: DeviceUsage) -> str:
    return format_quantity(None if row["energy_j"] is None else row["energy_j"] / 3600, "Wh")


def usage_blocks(usage: Usage) -> list[Block]:
    if not usage.devices:
        return [_headline(usage.period)]
    # A card that has gone may have had the number that another has now.
    bearers = Counter(row["device"] for row in usage.devices)
    labels = {
        (id := row["device"], row["uuid"]): f"{id} ({row['uuid'][:12]})"
        if bearers[id] > 1 and row["uuid"]
        else id
        for row in usage.devices
    }
    users, devices = Table("Users", _USER_COLUMNS), Table("Devices", _DEVICE_COLUMNS)
    for user in usage.users:
        texts = [user["user"] or "(unknown)", labels[user["device"], user["uuid"]], _hours(user["held_s"])]
        users.rows.append([*map(Cell, [*texts, _idle(user), format_bytes(user["peak_memory_bytes"])])])
    for row in usage.devices:
        texts = [labels[row["device"], row["uuid"]], row["name"] or UNKNOWN, _hours(row["recorded_s"])]
        devices.rows.append([*map(Cell, [*texts, _energy(row), POWER.text(row["mean_power_w"])])])
    held: Block = users if users.rows else Note("Nobody was seen to hold a card.")
    return [_headline(usage.period), held, devices, *_doubts(usage, labels)]
