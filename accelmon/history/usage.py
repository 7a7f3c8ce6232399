"""Who held each card over a period, and the energy that each used."""

import sqlite3
from collections import defaultdict
from typing import Literal, NamedTuple, TypedDict

from accelmon.history.database import HOUR_S, LISTED, READ, SIZES, reading
from accelmon.history.pieces import IDLE, UNCLEAR
from accelmon.history.reading import cells
from accelmon.metering.spans import Mean, is_whole
from accelmon.telemetry.metrics import POWER

_HELD = f"""SELECT device, name, sum(seconds), sum(idle_s), sum(unclear_s), max(memory) FROM (
        SELECT * FROM held_hours UNION ALL SELECT start, device, user, seconds,
            seconds * (activity = {IDLE}), seconds * (activity = {UNCLEAR}), memory FROM held_minutes
    ) LEFT JOIN users ON user = number
    WHERE start >= ? AND start < ? GROUP BY device, user ORDER BY name IS NULL, name"""


class Period(TypedDict):
    kind: Literal["period"]
    start: float
    end: float
    recorded_s: float
    last_recorded: float | None  # at any time up to its end


class DeviceUsage(TypedDict):
    kind: Literal["device"]
    device: str  # its id when it was last recorded
    uuid: str | None
    name: str | None
    recorded_s: float
    holders_known_s: float
    energy_j: float | None
    energy_s: float  # the time that the energy is of
    mean_power_w: float | None


class UserUsage(TypedDict):
    kind: Literal["user"]
    user: str | None
    device: str
    uuid: str | None
    held_s: float
    idle_s: float | None
    least_idle_s: float  # what is certain of it
    peak_memory_bytes: int | None


class Usage(NamedTuple):
    period: Period
    devices: list[DeviceUsage]
    users: list[UserUsage]


def read_usage(start: float, end: float) -> Usage | None:
    """None if there is no history at all. The start moves back to an edge that the file still has."""
    with reading() as database:
        if not database.execute("SELECT 1 FROM hours").fetchone():
            return None
        row = database.execute(
            "SELECT finest FROM hours WHERE start = ?", (start // HOUR_S * HOUR_S,)
        ).fetchone()
        start -= start % (HOUR_S if row and row[0] > SIZES[0] else 60)
        devices = _devices(database, start, end)
        users = [
            _user(devices[device], *rest)
            for device, *rest in database.execute(_HELD, (start, end))
            if device in devices
        ]
        (last,) = database.execute(
            "SELECT min(max(stop), ?1) FROM recorded WHERE start < ?1", (end,)
        ).fetchone()
    recorded_s = max((device["recorded_s"] for device in devices.values()), default=0.0)
    period = Period(kind="period", start=start, end=end, recorded_s=recorded_s, last_recorded=last)
    users.sort(key=lambda row: (row["user"] is None, row["user"] or "", _in_order(row["device"])))
    return Usage(period, sorted(devices.values(), key=lambda row: _in_order(row["device"])), users)


def _in_order(device: str) -> tuple[bool, str, int, str]:
    return device == "cpu", device.partition(":")[0], len(device), device


def _sums(database: sqlite3.Connection, key: str, start: float, end: float) -> dict[int, Mean]:
    sums: dict[int, Mean] = defaultdict(Mean)
    for device, _, _, total, seconds, _ in cells(database, key, start, end, HOUR_S):
        sums[device] = sums[device].join(Mean(total, seconds))
    return sums


def _devices(database: sqlite3.Connection, start: float, end: float) -> dict[int, DeviceUsage]:
    read, listed, power = (_sums(database, key, start, end) for key in (READ, LISTED, POWER.key))
    return {
        number: DeviceUsage(
            kind="device",
            device=id,
            uuid=None if lasting_name == id else lasting_name,
            name=name,
            recorded_s=round(read[number].seconds, 1),
            holders_known_s=round(listed[number].seconds, 1),
            energy_j=round(power[number].total, 1) if power[number].seconds else None,
            energy_s=round(power[number].seconds, 1),
            mean_power_w=None if (watts := power[number].value) is None else round(watts, 2),
        )
        for number, lasting_name, id, name in database.execute("SELECT * FROM devices")
        if number in read
    }


def _user(
    device: DeviceUsage, user: str | None, held_s: float, idle_s: float, unclear_s: float, memory: int | None
) -> UserUsage:
    is_known = is_whole(held_s - unclear_s, held_s) and (idle_s or not unclear_s)
    return UserUsage(
        kind="user",
        user=user,
        device=device["device"],
        uuid=device["uuid"],
        held_s=round(held_s, 1),
        idle_s=round(idle_s, 1) if is_known else None,
        least_idle_s=round(idle_s, 1),
        peak_memory_bytes=memory,
    )
