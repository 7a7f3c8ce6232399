"""Puts a workload's loose answer into the shape that readers rely on. Release 0.1.0 stored it as it came."""

from typing import Any

from accelmon.jobs.validation import Invalid, conform
from accelmon.metering.records import CheckDetails
from accelmon.workloads.bench import Check


def tidied(answer: dict[str, Any]) -> dict[str, Any]:
    """Of an outcome or a result. What has no plain meaning is left for validation to refuse."""
    tidy = dict(answer)
    if not isinstance(answer.get("message"), str | None):
        tidy["message"] = str(answer["message"])
    if isinstance(check := answer.get("check"), dict):
        tidy["check"] = _check(check) if check else None
    if isinstance(details := answer.get("details"), dict):
        tidy["details"] = _details(details)
    return tidy


def without_unclear_check(result: dict[str, Any]) -> dict[str, Any]:
    """A stored result cannot be refused and run again, so it reads as unchecked, and says why."""
    check = result.get("check")
    if _fits(check, Check | None):
        return result
    why = f"The output may be wrong, as its check gave an answer of the wrong shape: {check!r:.100}."
    return result | {"check": None, "message": " ".join(filter(None, [result.get("message"), why]))}


def _check(check: dict[str, Any]) -> dict[str, Any]:
    method, passed, error = (check.get(key) for key in ("method", "passed", "relative_error"))
    return check | {
        "method": "unnamed" if method is None else str(method),
        "passed": bool(passed) if passed in (0, 1) else passed,
        "relative_error": error if _fits(error, float) else None,
    }


def _details(details: dict[str, Any]) -> dict[str, Any]:
    # Each is tried as deep as it lies in a result.
    tidy = {key: value if _fits([[value]], Any) else str(value) for key, value in details.items()}
    if "device_state" in tidy and not _fits(tidy, CheckDetails):  # or it would be taken for a health check's
        tidy["own_device_state"] = tidy.pop("device_state")
    return tidy


def _fits(value: Any, hint: Any) -> bool:
    try:
        conform(value, hint, "")
    except Invalid:
        return False
    return True
