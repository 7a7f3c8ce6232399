"""`accelmon report`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from accelmon.cli.output import warn
from accelmon.cli.stored import chosen_jobs, reading
from accelmon.common.errors import AccelmonError
from accelmon.jobs.records import Job
from accelmon.jobs.service import JobService
from accelmon.reports.cases import JobResults
from accelmon.reports.documents.markdown import markdown_report
from accelmon.reports.documents.page import html_report
from accelmon.reports.exchange.files import refuse_unreachable, write_output
from accelmon.reports.lambda_suite.report import lambda_summaries, write_lambda_report


@click.command("report")
@click.argument("references", metavar="[JOB]...", nargs=-1)
@click.option(
    "--format",
    "style",
    type=click.Choice(["md", "html", "lambda"]),
    help="By default html if PATH ends in .html, else md.",
)
@click.option(
    "-o", "--output", metavar="PATH", default="-", help="A file, or a folder for lambda; else stdout."
)
def report_command(references: tuple[str, ...], style: str | None, output: str) -> None:
    """Write a report of the named jobs, compared with the first, or of all jobs."""
    if output != "-":
        refuse_unreachable(Path(output))
    style = style or ("html" if output.lower().endswith((".html", ".htm")) else "md")
    with reading() as service:
        if not (jobs := chosen_jobs(service, references)):
            raise AccelmonError("There are no jobs to report. Try `accelmon run matmul`.")
        written = _write(service, _OneAtATime(service, jobs), bool(references), style, output)
    for path in written:
        warn(f"Wrote {path}")


@dataclass
class _OneAtATime:
    """Jobs with their results, which are read anew on each pass, so that only one job's are in memory."""

    service: JobService
    jobs: list[Job]

    def __iter__(self) -> Iterator[JobResults]:
        return ((job, self.service.results(job["id"])) for job in self.jobs)


def _write(service: JobService, jobs: _OneAtATime, compare: bool, style: str, output: str) -> list[Path]:
    if style == "lambda":
        trained = [(job, [r for r in results if r["workload"] == "cnn"]) for job, results in jobs]
        if output != "-":
            return write_lambda_report(trained, Path(output))
        write_output(output, ["\n".join(lambda_summaries(trained).values())])
    elif style == "html":
        page = html_report(jobs, compare, lambda result: service.evidence(result["id"] or 0)["trace"])
        write_output(output, page)
    else:
        write_output(output, markdown_report(jobs, compare))
    return [] if output == "-" else [Path(output)]
