"""`accelmon compare`."""

import click

from accelmon.cli.options import Number, json_option
from accelmon.cli.output import console, print_json, warn
from accelmon.cli.stored import reading
from accelmon.common.errors import AccelmonError, UsageError
from accelmon.metering.records import UNFINISHED
from accelmon.reports.cases import JobResults
from accelmon.reports.compare.comparison import Comparison, compare_jobs, slowdown_percent
from accelmon.reports.compare.view import comparison_summary, describe_comparison

_SLOWER_STATUS = 3


@click.command("compare")
@click.argument("references", metavar="JOB JOB...", nargs=-1)
@json_option
@click.option(
    "--fail-if-slower",
    "limit",
    metavar="PERCENT",
    type=Number(min=0),
    help="Exit with 3 if a case is slower and takes over PERCENT longer.",
)
@click.pass_context
def compare_command(
    ctx: click.Context, references: tuple[str, ...], as_json: bool, limit: float | None
) -> None:
    """Compare jobs with the first of them, case by case. A JOB is an id or a name."""
    if len(references) < 2:
        raise UsageError("Name at least two jobs, as in `accelmon compare 1 2`. `accelmon jobs` lists them.")
    with reading() as service:
        jobs = [(job, service.results(job["id"])) for job in map(service.job, references)]
    comparisons = compare_jobs(jobs)
    if as_json:
        for comparison in comparisons:
            if comparison["baseline"] and comparison["other"]:
                print_json(comparison)
    else:
        out = console()
        for item in comparison_summary(jobs):
            out.print(item)
    if limit is not None and _any_slower(comparisons, limit):
        ctx.exit(_SLOWER_STATUS)
    _require_common_cases(jobs, comparisons)
    if limit is not None:
        _require_sound(jobs, comparisons)


def _any_slower(comparisons: list[Comparison], limit: float) -> bool:
    over = [(item, percent) for item in comparisons if (percent := slowdown_percent(item) or 0) > limit]
    for item, percent in over:
        text = f"{describe_comparison(item)} took {percent:.1f}% longer in job {item['job']}"
        if item["verdict"] == "slower":
            warn(f"{text}; the limit is {limit:g}%.")
        else:
            warn(f"{text}, which may be noise and does not fail. Repeats on an idle machine would tell.")
    return any(item["verdict"] == "slower" for item, _ in over)


def _require_common_cases(jobs: list[JobResults], comparisons: list[Comparison]) -> None:
    for job, _ in jobs[1:]:
        if not any(item["ratio"] for item in comparisons if item["job"] == job["id"]):
            raise AccelmonError(
                f"Jobs {jobs[0][0]['id']} and {job['id']} have no measured case in common. "
                "Only results of one workload with equal parameters are compared."
            )


def _require_sound(jobs: list[JobResults], comparisons: list[Comparison]) -> None:
    """A case that broke, or never ran, must not pass a check for being no slower."""
    for item in comparisons:
        baseline, other = item["baseline"], item["other"]
        if baseline and other and baseline["status"] == "ok" != other["status"]:
            raise AccelmonError(
                f"{describe_comparison(item)} was ok in job {baseline['job']} but {other['status']} in job "
                f"{other['job']}. See `accelmon results --job {other['job']}`."
            )
    for job, _ in jobs[1:]:
        if job["finished"] < job["cases"]:
            raise AccelmonError(f"Job {job['id']} is {job['status']}, with cases that have no result yet.")
    for job, results in jobs:
        if sum(result["status"] not in UNFINISHED for result in results) < job["finished"]:
            raise AccelmonError(f"Job {job['id']} has results that cannot be read, so it cannot be judged.")
