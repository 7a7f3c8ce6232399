"""The health check's verdict on each device."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

from accelmon.metering.flags import advice
from accelmon.metering.records import SCHEMA, UNFINISHED, DeviceState, Result, case_telemetry, check_details
from accelmon.metering.rules import lasts, slowdowns
from accelmon.metering.tally import best_link
from accelmon.telemetry.sample import FAULTS, Problem, new_problem
from accelmon.workloads.catalogue import described

Level = Literal["pass", "warn", "fail"]

NONE_CHECKED = "none-checked"  # the code of the problem that the machine has cards, and all were left out
_LEVELS: tuple[Level, ...] = ("pass", "warn", "fail")
# A rate below these shares of a like card's warns, then fails.
_SLOW = (0.9, 0.7)
_SLOW_CONTENDED = (0.45, 0.0)  # two sound cards behind one PCIe switch get half each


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


def step_label(result: Result) -> str:
    swept = described(result["workload"]).health.sweeps
    return " ".join([result["workload"], *(str(result["params"].get(name, "")) for name in swept)]).strip()


def _reason(level: Level, code: str, message: str) -> Reason:
    return Reason(level=level, code=code, message=message)


def _case_reasons(result: Result) -> Iterator[Reason]:
    status, label = result["status"], step_label(result)
    if status != "ok":
        level: Level = "fail" if status in ("wrong", "failed", "timeout") else "warn"
        what = "gave wrong results" if status == "wrong" else f"ended as {status}"
        yield _reason(level, status, f"{label} {what}. {result['message'] or ''}".strip())
    for flag in ("shared", "implausible"):
        if flag in result["flags"]:
            yield _reason("warn", flag, advice(flag))
    for detail, warning in described(result["workload"]).health.warnings.items():
        if result["details"].get(detail):
            yield _reason("warn", detail, warning)


def _throttle_reasons(results: Sequence[Result]) -> Iterator[Reason]:
    if slowed := [t for r in results if "throttled" in r["flags"] for t in case_telemetry(r).values()]:
        causes = slowdowns([cause for t in slowed for cause in t["throttle"] or ()])
        seconds = sum(t["throttled_s"] or 0 for t in slowed)
        # What is enough to spoil one short case need not be enough to fail the card.
        lasting = lasts(seconds, sum(result["ended"] - result["started"] for result in results))
        message = f"It slowed itself for {seconds:.1f} s ({', '.join(causes)}). Check its cooling and power."
        yield _reason("fail" if lasting and causes != ["thermal"] else "warn", "throttled", message)


def _slowness(result: Result, everyone: Sequence[Result]) -> Iterator[Reason]:
    def kind(r: Result) -> tuple[object, ...]:
        return r["device_name"], r["device"].partition(":")[0], r["workload"], r["params"]

    likes = [
        (other["rate"]["value"], other["device"])
        for other in everyone
        if other["rate"] and kind(other) == kind(result) and "implausible" not in other["flags"]
    ]
    if result["rate"] and likes:
        # Where they share a path unevenly, the best of them is no fair measure.
        contended = described(result["workload"]).health.contended
        rate, like = sorted(likes)[len(likes) // 2 if contended else -1]
        share = result["rate"]["value"] / rate
        warn_below, fail_below = _SLOW_CONTENDED if contended else _SLOW
        if share < warn_below:
            message = f"{step_label(result)} ran at {share:.0%} of the rate of {like}, the same model."
            yield _reason("fail" if share < fail_below else "warn", "slow", message)


def _state_of(results: Sequence[Result]) -> DeviceState:
    """The last known of each figure, and the best link: a link may rest while a kernel runs."""
    states = [state for one in map(check_details, results) if one and (state := one.get("device_state"))]
    known = {key: value for state in states for key, value in state.items() if value is not None}
    return cast(DeviceState, known | {"pcie": best_link(*(state.get("pcie") for state in states))})


def _state_reasons(state: DeviceState) -> Iterator[Reason]:
    limit, default = state.get("power_limit_w"), state.get("default_power_limit_w")
    if limit and default and limit < 0.99 * default:
        yield _reason(
            "warn", "power-limit", f"Its power limit is {limit:.0f} W; the default is {default:.0f} W."
        )
    link: Mapping[str, Any] = state.get("pcie") or {}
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


def _unchecked(results: Sequence[Result], state: DeviceState, has_like: bool) -> list[str]:
    readings = [entry for result in results for entry in case_telemetry(result).values()]
    link = state.get("pcie")
    known = {
        "speed against a like device": has_like,
        "slowdowns": any(reading["throttled_s"] is not None for reading in readings),
        "power limit": state.get("power_limit_w") and state.get("default_power_limit_w"),
        "PCIe link": link and link["width"] and link["max_width"],
        "ECC errors": "uncorrected_errors" in state,
    }
    return [name for name, seen in known.items() if not seen]


def _verdict(job: int | None, device: str, reasons: list[Reason]) -> Verdict:
    return Verdict(
        schema=SCHEMA,
        job=job,
        device=device,
        name=None,
        uuid=None,
        pci=None,
        verdict=max((reason["level"] for reason in reasons), key=_LEVELS.index, default="pass"),
        reasons=reasons,
        unchecked=[],
        results=[],
    )


def _judged(device: str, everyone: Sequence[Result]) -> Verdict:
    results = [result for result in everyone if result["device"] == device]
    state, name = _state_of(results), results[0]["device_name"]
    found = [reason for r in results for reason in (*_case_reasons(r), *_slowness(r, everyone))]
    found += [*_throttle_reasons(results), *_state_reasons(state)]
    if not described(results[-1]["workload"]).health.sustained and results[-1]["status"] not in UNFINISHED:
        found.append(_reason("warn", "incomplete", "The check ended before its burn. Run it again."))
    reasons = list({reason["message"]: reason for reason in found}.values())
    has_like = any(other["device"] != device and other["device_name"] == name for other in everyone)
    verdict = _verdict(results[0]["job"], device, reasons)
    verdict["name"], verdict["uuid"], verdict["pci"] = name, state.get("uuid"), state.get("pci")
    verdict["unchecked"], verdict["results"] = _unchecked(results, state, has_like), results
    return verdict


def left_out(results: Sequence[Result]) -> list[Problem]:
    details = check_details(results[0]) if results else None
    return (details.get("left_out") if details else None) or []


def _out_of_use(fault: Problem, job: int | None) -> Verdict:
    return _verdict(job, fault["device"] or "gpu", [_reason("fail", fault["code"], fault["message"])])


def _reasons_left_out(results: Sequence[Result]) -> list[str]:
    return [problem["message"] for problem in left_out(results) if problem["code"] not in FAULTS]


def _none_checked(results: Sequence[Result]) -> list[Problem]:
    none = any(problem["code"] == NONE_CHECKED for problem in left_out(results))
    return [new_problem(NONE_CHECKED, " ".join(_reasons_left_out(results)))] if none else []


def remarks(results: Sequence[Result]) -> list[str]:
    """How many cards were checked and why the others were not, unless a verdict says so."""
    return [] if _none_checked(results) else _reasons_left_out(results)


def verdicts(results: Sequence[Result]) -> list[Verdict]:
    ordered = sorted(results, key=lambda result: result["case"])
    ran = [_judged(device, ordered) for device in dict.fromkeys(result["device"] for result in ordered)]
    faults = [p for p in left_out(results) if p["code"] in FAULTS]
    return ran + [_out_of_use(p, results[0]["job"]) for p in [*faults, *_none_checked(results)]]
