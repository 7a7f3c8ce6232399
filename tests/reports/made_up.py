"""Made-up jobs and results."""

import io

from rich.console import Console

from accelmon.jobs.records import new_job, new_result
from accelmon.jobs.storage.rows import pack
from accelmon.jobs.storage.store import Store
from accelmon.metering.records import CommandDetails

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "=SUM(A1:A9)",
    "a|b \\| c",
    "[bold red]x[/] [/tmp]",
    "[link](http://example.com) www.example.com ![i](x)",
    "**strong** _em_ `code` ~~gone~~ &amp; # $x$",
    "\x1b]0;title\x07\x1b[2Jred",
    "two\n# lines",
    "1. 日本語 \udcff",
]


def readings(**changes):
    return {
        "scope": "device",
        "mean_utilization_percent": 98.0,
        "mean_power_w": 168.0,
        "peak_memory_bytes": 3 * 2**30,
        "peak_temperature_c": 67.0,
        "energy_j": 336.0,
        "energy_source": "counter",
        "throttled_s": 0.0,
        "throttle": [],
    } | changes


def case(rate=1e12, device="cpu", workload="matmul", params=None, unit="FLOP/s", spread=0.004, **changes):
    """The keys of a good result."""
    seconds = 2e9 / rate
    return {
        "workload": workload,
        "device": device,
        "params": {"n": 1024, "precision": "fp32"} if params is None else params,
        "status": "ok",
        "seconds": {"median": seconds, "iqr": seconds * spread, "min": seconds, "n": 40},
        "rate": {"value": rate, "unit": unit},
        "check": {"method": "float64", "passed": True, "relative_error": 4e-7},
    } | changes


def broken(status, message=None, **changes):
    return case(**changes) | {
        "status": status,
        "message": message,
        "seconds": None,
        "rate": None,
        "check": None,
    }


def command_details(mode="exec"):
    return dict.fromkeys(CommandDetails.__annotations__) | {"mode": mode, "wall_s": 1.0, "findings": []}


def job_of(*cases, id=1, machine=None, **changes):
    job = new_job("run", "matmul", len(cases))
    job |= {"id": id, "host": "gpubox", "status": "done", "finished": len(cases)} | changes
    job["machine"] |= machine or {}
    times = {"started": 1766636400.0, "ended": 1766636403.0}
    results = [new_result(job, place, id=place + 1, **times, **known) for place, known in enumerate(cases)]
    for result in results:  # the devices that have readings ran it, but the CPU beside a card did not
        watched = list(result["telemetry"] or ())
        result["ran_on"] = result["ran_on"] or [name for name in watched if name != "cpu"] or watched or None
    return job, results


def evidence():
    series = {"utilization_percent": [3, 98, None, 97], "power_w": [20.0, 168.0, None, 165.0]}
    trace = {"offsets_s": [0.0, 1.0, 2.0, 3.0], "devices": {"nvidia:0": series}, "spans_s": [[1.0, 3.0]]}
    return {"timings": [0.002, 0.0021, 0.0019], "trace": trace}


def stored(*cases, **changes):
    """Puts a job in the test's store and returns its id."""
    job, results = job_of(*cases, **changes)
    return Store().keep(job, None, [(result, pack(evidence())) for result in results]).job


def drawn(*items, width=160, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(file=file, width=width, color_system=None, legacy_windows=False)
    for item in items:
        console.print(item, crop=False)
    file.seek(0)
    return file.read()


def words(text):
    """Each line with its padding taken out."""
    return [" ".join(line.split()) for line in text.splitlines()]


def part_named_by(new, old):
    """`new`, less the keys that it has gained."""
    if isinstance(old, dict):
        return {key: part_named_by(new[key], old[key]) for key in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(part_named_by, new, old))
    return new
