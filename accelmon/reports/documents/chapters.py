"""What a report says, whether it is then written as Markdown or as HTML."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from accelmon.common.text import printable
from accelmon.jobs.records import Job
from accelmon.metering.records import Result
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.reports.cases import (
    JobResults,
    case_key,
    flags_of,
    grouped,
    median_rate,
    params_as_run,
    rated,
    work_key,
)
from accelmon.reports.cells import describe_job, describe_params, format_date, format_rate
from accelmon.reports.compare.view import comparison_sections
from accelmon.reports.summary import summary_sections
from accelmon.reports.tables import results_table

TITLE = "accelmon report"
LEGEND = (
    "Time is the median of one call or step, ± half the interquartile range. ✓ means that the output was "
    "checked. Load, power and memory are the device's, over the timed span. A dash means not known."
)


class Chapter(NamedTuple):
    title: str
    blocks: list[Block]
    results: list[Result]  # whose traces belong here


def chapters(jobs: list[JobResults], compare: bool) -> Iterator[Chapter]:
    if compare and len(jobs) > 1:
        yield Chapter("Comparison", [block for part in comparison_sections(jobs) for block in part], [])
    for job, results in jobs:
        facts = " · ".join([job["host"], format_date(job["created"]), job["status"]])
        blocks: list[Block] = [Note(printable(facts), "dim"), *([results_table(results)] if results else [])]
        blocks += [block for part in summary_sections(job, results) for block in part]
        yield Chapter(describe_job(job), [*blocks, *_machine(job)], results)


def rate_charts(jobs: list[JobResults]) -> Iterator[Table]:
    """A bar for each case of each job; a chart for each workload and unit."""
    results = rated(result for _, results in jobs for result in results)
    charts = grouped(results, lambda result: (result["workload"], result["rate"] and result["rate"]["unit"]))
    for (workload, _), group in charts.items():
        works = grouped(group, work_key).values()  # so that bars for the same work are neighbours
        cases = [case for work in works for case in grouped(work, lambda r: (case_key(r), r["job"])).values()]
        rates = [(repeats, rate) for repeats in cases if (rate := median_rate(repeats))]
        top = max(rate["value"] for _, rate in rates)
        columns = [Column("case", wrap_at=20), Column("device", wrap_at=20), Column("job", spare=1)]
        table = Table(workload, [*columns, Column(""), Column("rate", right=True), Column("flags", spare=1)])
        for repeats, rate in rates:
            first, flags = repeats[0], flags_of(repeats)
            table.rows.append(
                [
                    Cell(describe_params(workload, params_as_run(first))),
                    Cell(" · ".join(filter(None, [first["device"], first["device_name"]]))),
                    Cell(str(first["job"]) if len(jobs) > 1 else ""),
                    Cell(tone="warn" if flags else "plain", bar=rate["value"] / top),
                    Cell(format_rate(rate), "strong"),
                    Cell(" ".join(flags), "warn"),
                ]
            )
        yield table


def _machine(job: Job) -> Iterator[Note]:
    machine = job["machine"]
    parts: dict[str, dict[str, Any]] = {
        "Hardware": {"cpu": machine["cpu"], **machine["devices"]},
        "Versions": machine["versions"],
        "Settings": machine["settings"],
    }
    for title, part in parts.items():
        if facts := [f"{name} = {value}" for name, value in part.items() if value is not None]:
            yield Note(printable(f"{title}: {'; '.join(facts)}"), "dim")
