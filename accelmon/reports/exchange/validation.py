"""Holds records from outside to the types that the rest of the program relies on."""

import math
import uuid
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from accelmon.jobs.records import Job
from accelmon.metering.records import (
    ADDED_KEYS,
    SCHEMA,
    CheckDetails,
    CommandDetails,
    Evidence,
    Result,
    is_command,
)
from accelmon.telemetry.metrics import FOLDED

_DEEPEST = 16
_LATEST_TIME = 32_503_680_000  # the year 3000, beyond which Windows has no dates
# Ratios and products of figures within these stay finite.
_SMALLEST, _LARGEST = 1e-30, 1e30
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_OF_ANYTHING: dict[type, Any] = {dict: dict[str, Any], list: list[Any]}

_fields = cache(get_type_hints)


class Invalid(Exception):
    """Names the key and its fault."""


def validate_job(job: Any) -> None:
    conform(job, Job, "job")
    _require(job["schema"] == SCHEMA, "job.schema", f"is {job['schema']}, and only {SCHEMA} is known")
    _require(_is_uuid(job["uuid"]), "job.uuid", "is not a UUID")
    _require(0 <= job["created"] < _LATEST_TIME, "job.created", "is not a date")
    _require(job["cases"] >= 0, "job.cases", "is negative")


def validate_result(result: Any, evidence: Any) -> None:
    conform(result, Result, "result")
    conform(evidence, Evidence, "evidence")
    _require(
        result["schema"] == SCHEMA, "result.schema", f"is {result['schema']}, and only {SCHEMA} is known"
    )
    for key in ("started", "ended"):
        _require(0 <= result[key] < _LATEST_TIME, f"result.{key}", "is not a date")
    _require(result["case"] >= 0 and result["repeat"] >= 1, "result.case or repeat", "is out of range")
    seconds, rate = result["seconds"] or {}, result["rate"]
    figures = {f"seconds.{key}": seconds.get(key) for key in ("median", "iqr", "min", "n")}
    for key, value in (figures | {"work_per_joule": result["work_per_joule"]}).items():
        _require(not value or _SMALLEST <= value <= _LARGEST, f"result.{key}", "is out of range")
    _require(rate is None or _SMALLEST <= rate["value"] <= _LARGEST, "result.rate.value", "is out of range")
    _require(rate is None or result["status"] != "wrong", "result.rate", "is given for a wrong result")
    for telemetry in (result["telemetry"] or {}).values():
        for metric in FOLDED:
            conform(metric.kept_in(telemetry), float | None, f"result.telemetry.{metric.folded}")
    _require(_moderate(result["telemetry"]), "result.telemetry", "holds a number that is out of range")
    _require(_moderate(evidence), "evidence", "holds a number that is out of range")
    if trace := evidence["trace"]:
        _validate_trace(trace)
    _validate_details(result)


def _validate_details(result: Any) -> None:
    """Those that accelmon writes and reads back. A workload's own may hold anything."""
    conform(result["details"], CheckDetails, "result.details")
    if is_command(result):
        conform(result["details"], CommandDetails, "result.details")
        conform(result["params"].get("command"), str, "result.params.command")
        _require(_moderate(result["details"]), "result.details", "holds a number that is out of range")


def _validate_trace(trace: Any) -> None:
    lengths = {len(series) for device in trace["devices"].values() for series in device.values()}
    _require(lengths <= {len(trace["offsets_s"])}, "evidence.trace.devices", "has series of unequal length")
    _require(all(len(span) == 2 for span in trace["spans_s"]), "evidence.trace.spans_s", "is not pairs")


def conform(value: Any, hint: Any, where: str, depth: int = 0) -> None:
    """Keys that the type does not name are allowed, since records may gain keys."""
    origin, arguments = get_origin(hint), get_args(hint)
    _require(depth < _DEEPEST, where, "is nested too deeply")
    if hint is Any:
        conform(value, _OF_ANYTHING.get(type(value), type(value)), where, depth)
    elif origin in (Union, UnionType):
        conform(value, _alternative(value, arguments), where, depth)
    elif origin is Literal:
        _require(value in arguments, where, f"is not one of {', '.join(arguments)}")
    elif origin is list:
        _require(isinstance(value, list), where, "is not a list")
        for item in value:
            conform(item, arguments[0], f"{where}[]", depth + 1)
    elif origin is dict or is_typeddict(hint):
        _require(isinstance(value, dict), where, "is not an object")
        fields = {} if origin else _fields(hint)
        for key in sorted(getattr(hint, "__required_keys__", set()) - ADDED_KEYS):
            _require(key in value, f"{where}.{key}", "is missing")
        for key, item in value.items():
            conform(item, arguments[1] if origin else fields.get(key, Any), f"{where}.{key[:40]}", depth + 1)
    else:
        _conform_scalar(value, hint, where)


def _alternative(value: Any, hints: tuple[Any, ...]) -> Any:
    return type(value) if type(value) in hints else hints[0]


def _conform_scalar(value: Any, kind: type, where: str) -> None:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise Invalid(f"{where} is not {_KINDS[kind]}")
    if isinstance(value, float):
        _require(math.isfinite(value), where, "is not a finite number")
    elif isinstance(value, int):
        _require(abs(value) < 2**63, where, "is out of range")


def _moderate(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_moderate, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or abs(value) <= _LARGEST


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def _require(holds: bool, where: str, fault: str) -> None:
    if not holds:
        raise Invalid(f"{where} {fault}")
