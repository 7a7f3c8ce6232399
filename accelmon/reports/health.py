"""The health check's verdict on each device, and its text."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypedDict

from accelmon.common.text import printable
from accelmon.common.units import format_number, format_quantity
from accelmon.jobs.planning.inventory import FAULTS
from accelmon.jobs.records import SCHEMA, UNFINISHED, Job, Result
from accelmon.metering.flags import advice
from accelmon.telemetry.sample import SLOWDOWNS, Problem

Level = Literal["pass", "warn", "fail"]

_LEVELS: tuple[Level, ...] = ("pass", "warn", "fail")
# A rate below these shares of a like card's warns, then fails.
_SLOW = (0.9, 0.7)
_SLOW_TRANSFER = (0.45, 0.0)  # two sound cards behind one PCIe switch get half each
_LASTING_S = 1.0  # NVIDIA's drivers report a moment's hardware slowdown whenever the clock changes


class Reason(TypedDict):
    level: Level
    code: str
    message: str


class Verdict(TypedDict):
    schema: int
    job: int | None
    device: str
    name: str | None
    uuid: str | None
    pci: str | None
    verdict: Level
    reasons: list[Reason]
    unchecked: list[str]  # what could not be read, so that a pass claims no more than was seen
    results: list[Result]


def _label(result: Result) -> str:
    return " ".join([result["workload"], str(result["params"].get("direction", ""))]).strip()


def _reason(level: Level, code: str, message: str) -> Reason:
    return Reason(level=level, code=code, message=message)


def _case_reasons(result: Result) -> Iterator[Reason]:
    status, label = result["status"], _label(result)
    if status != "ok":
        level: Level = "fail" if status in ("wrong", "failed", "timeout") else "warn"
        what = "gave wrong results" if status == "wrong" else f"ended as {status}"
        yield _reason(level, status, f"{label} {what}. {result['message'] or ''}".strip())
    for flag in ("shared", "implausible"):
        if flag in result["flags"]:
            yield _reason("warn", flag, advice(flag))
    if result["details"].get("sagged"):
        yield _reason(
            "warn", "sagged", "The rate sagged during the burn. Check the cooling, and for other load."
        )


def _throttle_reasons(results: Sequence[Result]) -> Iterator[Reason]:
    slowed = [
        next(iter(r["telemetry"].values())) for r in results if r["telemetry"] and "throttled" in r["flags"]
    ]
    if slowed:
        causes = sorted({cause for t in slowed for cause in t["throttle"] or ()} & SLOWDOWNS)
        seconds = sum(t["throttled_s"] or 0 for t in slowed)
        level: Level = "warn" if causes == ["thermal"] or seconds < _LASTING_S else "fail"
        message = f"It slowed itself for {seconds:.1f} s ({', '.join(causes)}). Check its cooling and power."
        yield _reason(level, "throttled", message)


def _slowness(result: Result, everyone: Sequence[Result]) -> Iterator[Reason]:
    def kind(r: Result) -> tuple[object, ...]:
        return r["device_name"], r["device"].partition(":")[0], r["workload"], r["params"]

    likes = [
        (other["rate"]["value"], other["device"])
        for other in everyone
        if other["rate"] and kind(other) == kind(result) and "implausible" not in other["flags"]
    ]
    if result["rate"] and likes:
        # Transfers made at once share the host unevenly, so the best of them is no fair measure.
        is_transfer = result["workload"] == "transfer"
        rate, like = sorted(likes)[len(likes) // 2 if is_transfer else -1]
        share = result["rate"]["value"] / rate
        warn_below, fail_below = _SLOW_TRANSFER if is_transfer else _SLOW
        if share < warn_below:
            message = f"{_label(result)} ran at {share:.0%} of the rate of {like}, the same model."
            yield _reason("fail" if share < fail_below else "warn", "slow", message)


def _state_of(results: Sequence[Result]) -> dict[str, Any]:
    """The last known of each figure, and the best link: a link may rest while a kernel runs."""
    states = [result["details"].get("device_state") or {} for result in results]
    state = {key: value for one in states for key, value in one.items() if value is not None}
    if links := [one["pcie"] for one in states if one.get("pcie")]:
        state["pcie"] = max(links, key=lambda link: (link["width"] or 0, link["generation"] or 0))
    return state


def _state_reasons(state: dict[str, Any]) -> Iterator[Reason]:
    limit, default = state.get("power_limit_w"), state.get("default_power_limit_w")
    if limit and default and limit < 0.99 * default:
        yield _reason(
            "warn", "power-limit", f"Its power limit is {limit:.0f} W; the default is {default:.0f} W."
        )
    link = state.get("pcie") or {}
    for key, sign in (("generation", "gen "), ("width", "x")):
        now, best = link.get(key), link.get(f"max_{key}")
        if now and best and now < best:
            message = (
                f"Under load its PCIe link ran at {sign}{now}, not {sign}{best}. "
                "Check the slot and riser; some boards give no more."
            )
            yield _reason("warn", "pcie", message)
    if count := state.get("uncorrected_errors"):
        yield _reason("fail", "ecc", f"Uncorrected memory errors: {count}. Reset or replace the card.")
    if count := state.get("corrected_errors"):
        yield _reason("warn", "ecc", f"Corrected memory errors: {count}. Watch whether they grow.")


def _unchecked(results: Sequence[Result], state: dict[str, Any], has_like: bool) -> list[str]:
    readings = [next(iter(result["telemetry"].values())) for result in results if result["telemetry"]]
    link = state.get("pcie") or {}
    known = {
        "speed against a like device": has_like,
        "slowdowns": any(reading["throttled_s"] is not None for reading in readings),
        "power limit": state.get("power_limit_w") and state.get("default_power_limit_w"),
        "PCIe link": link.get("width") and link.get("max_width"),
        "ECC errors": "uncorrected_errors" in state,
    }
    return [name for name, seen in known.items() if not seen]


def _verdict(device: str, everyone: Sequence[Result]) -> Verdict:
    results = [result for result in everyone if result["device"] == device]
    state, name = _state_of(results), results[0]["device_name"]
    found = [reason for r in results for reason in (*_case_reasons(r), *_slowness(r, everyone))]
    found += [*_throttle_reasons(results), *_state_reasons(state)]
    if results[-1]["workload"] != "burn" and results[-1]["status"] not in UNFINISHED:
        found.append(_reason("warn", "incomplete", "The check ended before its burn. Run it again."))
    reasons = list({reason["message"]: reason for reason in found}.values())
    has_like = any(other["device"] != device and other["device_name"] == name for other in everyone)
    return Verdict(
        schema=SCHEMA,
        job=results[0]["job"],
        device=device,
        name=name,
        uuid=state.get("uuid"),
        pci=state.get("pci"),
        verdict=max((reason["level"] for reason in reasons), key=_LEVELS.index, default="pass"),
        reasons=reasons,
        unchecked=_unchecked(results, state, has_like),
        results=results,
    )


def _left_out(results: Sequence[Result]) -> list[Problem]:
    return list(results[0]["details"].get("left_out") or ()) if results else []


def _out_of_use(fault: Problem, job: int | None) -> Verdict:
    return Verdict(
        schema=SCHEMA,
        job=job,
        device=fault["device"] or "gpu",
        name=None,
        uuid=None,
        pci=None,
        verdict="fail",
        reasons=[_reason("fail", fault["code"], fault["message"])],
        unchecked=[],
        results=[],
    )


def verdicts(results: Sequence[Result]) -> list[Verdict]:
    ordered = sorted(results, key=lambda result: result["case"])
    ran = [_verdict(device, ordered) for device in dict.fromkeys(result["device"] for result in ordered)]
    return ran + [_out_of_use(p, results[0]["job"]) for p in _left_out(results) if p["code"] in FAULTS]


def _figures(result: Result) -> str:
    rate = result["rate"]
    cells = [
        f"{_label(result):<24}",
        format_quantity(rate["value"], rate["unit"]) if rate else result["status"],
    ]
    for reading in list((result["telemetry"] or {}).values())[:1]:
        pairs = ((reading["mean_power_w"], " W"), (reading["peak_temperature_c"], " C"))
        cells += [format_number(value, unit) for value, unit in pairs if value is not None]
    return "  ".join(cells)


def health_text(job: Job, results: Sequence[Result]) -> str:
    """Plain text, to be pasted to a provider."""
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(job["created"]))
    versions = ", ".join(f"{name} {version}" for name, version in job["machine"]["versions"].items())
    lines = [f"accelmon check of {job['host']}, {when}", versions]
    for verdict in verdicts(results):
        names = [verdict["device"], verdict["name"], verdict["pci"], verdict["uuid"]]
        lines += ["", f"{verdict['verdict'].upper()}  {'  '.join(filter(None, names))}"]
        lines += [f"      {_figures(result)}" for result in verdict["results"]]
        lines += [f"      {reason['level']}: {reason['message']}" for reason in verdict["reasons"]]
        if verdict["unchecked"]:
            lines.append(f"      not checked: {', '.join(verdict['unchecked'])}")
    if notes := [problem["message"] for problem in _left_out(results) if problem["code"] not in FAULTS]:
        lines += ["", *notes]
    return "\n".join(map(printable, lines))
