"""Timestamps, as tools and spreadsheets write them. One with no zone is taken as local time."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

from accelmon.telemetry.formats.values import TO_ASCII, number

_LATEST = 1e10  # the year 2286
_CLOCK = re.compile(r"(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,9}))?( ?[AP]M\b)?", re.ASCII)
_ZONE = re.compile(r"(?:Z|UTC|GMT)\b|[-+](\d\d):?(\d\d)?")
_DATES = (
    *("%Y/%m/%d", "%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%a %b %d %Y", "%a %d %b %Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%a, %d %b %Y"),
)
_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


@lru_cache(maxsize=64)
def _hour_start(before: str, after: str, hour: int) -> float | None:
    """`before` and `after` are the text on each side of the time of day."""
    zone = _ZONE.search(after)
    date = " ".join([*before.rstrip("T_").split(), *re.findall(r"(?<!\S)\d{4}(?!\S)", after)])
    days = set()
    for layout in _DATES:
        try:
            days.add(datetime.strptime(date, layout))
        except ValueError:
            continue
    if len(days) != 1:  # 01/02/2024 is two different days
        return None
    start = days.pop() + timedelta(hours=hour if hour < 24 else 0)
    if hour > 23 or not 1971 <= start.year <= 2200:
        return None
    if not zone:
        return start.timestamp()
    offset = (int(zone[1] or 0) * 3600 + int(zone[2] or 0) * 60) * (-1 if zone[0][0] == "-" else 1)
    return (start - _EPOCH).total_seconds() - offset


def _from_number(value: float | None) -> float | None:
    if value is None:
        return None
    if 30_000 < value < 80_000 and not value.is_integer():  # a spreadsheet's count of days
        return round((_SPREADSHEET_EPOCH + timedelta(days=value)).timestamp(), 3)
    return next((round(value / per, 6) for per in (1, 1e3, 1e6, 1e9) if 1e8 < value / per < _LATEST), None)


def parse_time(raw: object) -> float | None:
    """Seconds since 1970, or None if `raw` does not give one certain date and time."""
    if isinstance(raw, str) and not raw.isascii():
        raw = raw.translate(TO_ASCII)
    if not isinstance(raw, str) or ":" not in raw:
        return _from_number(number(raw))
    clock = _CLOCK.search(raw) if len(raw) < 60 else None
    if not clock:
        return None
    hour, minute, second, fraction, half = clock.groups()
    hours = int(hour) % 12 + 12 * ("P" in half) if half else int(hour)
    start = _hour_start(raw[: clock.start()], raw[clock.end() :], hours)
    return None if start is None else start + int(minute) * 60 + float(f"{second}.{fraction or 0}")
