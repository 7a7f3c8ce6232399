"""`accelmon watch --json`. A file or another machine may hold anything, so each value's type is checked."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints, is_typeddict

from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import SCHEMA, Sample, all_devices

_Check = Callable[[Any], Any]  # gives the value back, or None if it is not of the type

_LARGEST = 1e19
_DEFAULTS = {"source": "accelmon", "status": "stale", "age_s": 0.0, "problems": ()}
_SCALARS: dict[object, _Check] = {
    str: lambda value: value if type(value) is str else None,
    bool: lambda value: value if type(value) is bool else None,
    int: lambda value: int(value) if type(value) in (int, float) and 0 <= value < _LARGEST else None,
    float: lambda value: value if type(value) in (int, float) and -300 < value < _LARGEST else None,
}


def _record_check(record_type: Any) -> _Check:
    hints = get_type_hints(record_type)
    checks = {key: _check(hint) for key, hint in hints.items()}
    needed = [key for key, hint in hints.items() if type(None) not in get_args(hint)]
    blank = dict.fromkeys(hints)

    def check(value: Any) -> Any:
        if type(value) is not dict:
            return None
        record = blank.copy()
        for key, item in value.items():
            if item is not None and key in checks:
                record[key] = checks[key](item)
        for key in needed:
            if record[key] is None:
                if key not in _DEFAULTS:
                    return None
                record[key] = checks[key](_DEFAULTS[key])
        return record

    return check


@cache
def _check(hint: Any) -> _Check:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if is_typeddict(hint):
        return _record_check(hint)
    inner = get_args(hint)
    if get_origin(hint) is Literal:
        return lambda value: value if value in inner else None
    if get_origin(hint) is list:
        each = _check(inner[0])
        return lambda value: (
            [item for item in map(each, value) if item is not None] if type(value) in (list, tuple) else None
        )
    return _check(inner[0])  # X | None


def sample(record: dict[str, Any]) -> Sample | None:
    checked = cast(Sample | None, _check(Sample)(record))
    if checked is None:
        return None
    if checked["schema"] > SCHEMA:
        raise FormatError(f"a newer accelmon wrote it (schema {checked['schema']}). Upgrade this one.")
    checked["time"] = parse_time(record.get("time"))
    for device in all_devices(checked):
        for process in device["processes"] or ():
            process["started"] = None  # its PID means nothing here and now
    return checked
