"""`accelmon report`."""

from pathlib import Path

import click

from accelmon.cli.exchange import chosen_jobs
from accelmon.cli.output import warn
from accelmon.common.errors import AccelmonError
from accelmon.jobs.service import JobService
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
    service = JobService()
    jobs = [(job, service.results(job["id"])) for job in chosen_jobs(service, references)]
    if not jobs:
        raise AccelmonError("There are no jobs to report. Try `accelmon run matmul`.")
    style = style or ("html" if output.lower().endswith((".html", ".htm")) else "md")
    if style == "lambda" and output != "-":
        for path in write_lambda_report(jobs, Path(output)):
            warn(f"Wrote {path}")
        return
    if style == "lambda":
        write_output(output, ["\n".join(lambda_summaries(jobs).values())])
    elif style == "html":
        page = html_report(
            jobs, bool(references), lambda result: service.evidence(result["id"] or 0)["trace"]
        )
        write_output(output, page)
    else:
        write_output(output, markdown_report(jobs, bool(references)))
    if output != "-":
        warn(f"Wrote {output}")
