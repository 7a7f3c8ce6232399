"""One result as short texts, for every table and for the screen. All of them are safe to print."""

import time
from typing import Literal, NamedTuple

from accelmon.common.text import printable
from accelmon.common.units import UNKNOWN, format_number, format_quantity, format_seconds
from accelmon.jobs.records import Job
from accelmon.metering.flags import advice
from accelmon.metering.records import Result
from accelmon.workloads.bench import Rate
from accelmon.workloads.spec import Params

Tone = Literal["plain", "good", "warn", "bad", "dim", "strong"]

# Parameters whose values explain themselves: `fp32`, not `precision=fp32`.
_SELF_EXPLAINING = (
    "model",
    "precision",
    "kernel",
    "method",
    "mode",
    "phase",
    "direction",
    "command",
    "framework",
)


class Cells(NamedTuple):
    id: str
    workload: str
    params: str  # "n=4096 fp32"
    device: str
    time: str  # "19.4 ms ±0.3%"
    rate: str
    efficiency: str  # "42.0 GFLOP/J"
    verdict: str  # "✓", "✓ noisy", "unchecked", "out-of-memory"
    tone: Tone  # of the verdict


def result_cells(result: Result) -> Cells:
    verdict, tone = _verdict(result)
    return Cells(
        id=format_number(result["id"]),
        workload=printable(result["workload"]),
        params=describe_params(result["params"]),
        device=printable(result["device"]),
        time=_time(result),
        rate=format_rate(result["rate"]),
        efficiency=format_efficiency(result["work_per_joule"], result["rate"]),
        verdict=printable(verdict),
        tone=tone,
    )


def describe_params(params: Params) -> str:
    words = []
    for name, value in params.items():
        if value is True:
            words.append(name)
        elif value is not False:
            words.append(str(value) if name in _SELF_EXPLAINING else f"{name}={value}")
    return printable(" ".join(words))


def describe_case(workload: str, params: Params) -> str:
    return f"{printable(workload)} {describe_params(params)}".strip()


def describe_contender(device: str, implementation: Params) -> str:
    """`opencl:0 tuned`."""
    return describe_case(device, {name: value for name, value in implementation.items() if value != "auto"})


def describe_job(job: Job) -> str:
    return printable(f"Job {format_number(job['id'])}: {job['name'] or job['title']}")


def describe_flag(flag: str) -> str:
    return f"{printable(flag)}: {advice(flag)}"


def format_date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def format_rate(rate: Rate | None) -> str:
    return UNKNOWN if rate is None else printable(format_quantity(rate["value"], rate["unit"]))


def format_efficiency(work_per_joule: float | None, rate: Rate | None) -> str:
    if rate is None:
        return UNKNOWN
    return printable(format_quantity(work_per_joule, rate["unit"].removesuffix("/s") + "/J"))


def _time(result: Result) -> str:
    seconds = result["seconds"]
    if seconds is None:
        return UNKNOWN
    if seconds["iqr"] is None or seconds["n"] < 2 or seconds["median"] <= 0:
        return format_seconds(seconds["median"])
    spread = 100 * seconds["iqr"] / 2 / seconds["median"]
    return f"{format_seconds(seconds['median'])} ±{spread:.{1 if spread < 9.95 else 0}f}%"


def _verdict(result: Result) -> tuple[str, Tone]:
    if result["status"] != "ok":
        return result["status"], "dim" if result["status"] in ("unsupported", "cancelled") else "bad"
    word = "✓" if result["check"] else "unchecked" if result["rate"] else "ok"
    if result["flags"]:
        return " ".join([word, *result["flags"]]), "warn"
    return word, "good" if result["check"] else "plain"
