"""Results as CSV: a row each, in base units."""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from accelmon.jobs.records import Job
from accelmon.metering.records import Result, energy, figure
from accelmon.reports.exchange.spreadsheet import csv_line
from accelmon.telemetry.metrics import FOLDED

_FIRST_COLUMNS = (
    *("id", "job", "job_name", "host", "started_utc", "workload", "device", "device_name", "repeat"),
    *("status", "median_s", "iqr_s", "min_s", "timings", "rate", "rate_unit", "check_passed"),
    *("relative_error", "mean_utilization_percent", "mean_power_w", "peak_memory_bytes", "energy_j"),
    *("work_per_joule", "flags", "message", "ran_on", "telemetry_note"),
)
_COLUMNS = tuple(dict.fromkeys([*_FIRST_COLUMNS, *(metric.folded for metric in FOLDED)]))


def results_csv(results: list[Result], jobs: Mapping[str, Job]) -> str:
    """The fixed columns, then one for each parameter and for each plain detail. `jobs` are by UUID."""
    rows = [_row(result, jobs.get(result["job_uuid"])) for result in results]
    own = dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS)
    columns = [*_COLUMNS, *sorted(own, key=lambda name: name.startswith("details."))]
    lines = [csv_line(columns), *(csv_line(row.get(name) for name in columns) for row in rows)]
    text = "\r\n".join(lines) + "\r\n"
    # Excel takes a file for UTF-8 only if it is marked so, but the mark trips up simple scripts.
    return text if text.isascii() else "\ufeff" + text


def _row(result: Result, job: Job | None) -> dict[str, Any]:
    seconds, rate, check = result["seconds"], result["rate"], result["check"]
    row = {name: result.get(name) for name in _COLUMNS}
    row.update(
        job_name=job and job["name"],
        started_utc=f"{datetime.fromtimestamp(result['started'], timezone.utc):%Y-%m-%d %H:%M:%S}",
        median_s=seconds and seconds["median"],
        iqr_s=seconds and seconds["iqr"],
        min_s=seconds and seconds["min"],
        timings=seconds and seconds["n"],
        rate=rate and rate["value"],
        rate_unit=rate and rate["unit"],
        check_passed=check and check["passed"],
        relative_error=check and check["relative_error"],
        ran_on=" ".join(result["ran_on"] or ()),
        energy_j=energy(result),
        flags=" ".join(result["flags"]),
    )
    row.update({metric.folded: figure(result, metric) for metric in FOLDED})
    row.update({f"params.{name}": value for name, value in result["params"].items()})
    plain = {name: value for name, value in result["details"].items() if not isinstance(value, list | dict)}
    return row | {f"details.{name}": value for name, value in plain.items()}
