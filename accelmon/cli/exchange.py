"""`accelmon export` and `accelmon import`."""

import sys
from pathlib import Path

import click

from accelmon.cli.output import warn
from accelmon.cli.stored import chosen_jobs, reading
from accelmon.common.errors import AccelmonError, UsageError
from accelmon.common.text import counted
from accelmon.jobs.service import JobService
from accelmon.reports.exchange.export import export_lines, import_stream
from accelmon.reports.exchange.files import write_output
from accelmon.reports.lambda_suite.logs import read_logs


@click.command("export")
@click.argument("references", metavar="[JOB]...", nargs=-1)
@click.option("-o", "--output", metavar="FILE", required=True, help="Where to write; - is stdout.")
def export_command(references: tuple[str, ...], output: str) -> None:
    """Write jobs, whole, to a file for `import`. With no JOB, all of them."""
    with reading() as service:
        jobs = chosen_jobs(service, references)
        write_output(output, export_lines(service, jobs))
    warn(f"Exported {counted(len(jobs), 'job')}.")


@click.command("import")
@click.argument("source", metavar="PATH")
def import_command(source: str) -> None:
    """Add the jobs in an export file (- is stdin) or in a Lambda logs folder."""
    service = JobService()
    before = {job["uuid"] for job in service.jobs()}
    try:
        jobs, results = _import(service, source)
    except OSError as error:
        cause = f"{error.filename or source}: {error.strerror or error}"
        raise AccelmonError(f"Cannot read {cause}. Nothing was imported.") from error
    if not jobs and not results:
        print("Nothing new to import.")
        return
    ids = [str(job["id"]) for job in service.jobs() if job["uuid"] not in before]
    which = f": {ids[0]} to {ids[-1]}" if len(ids) > 1 else f": {ids[0]}" if ids else ""
    print(f"Imported {counted(results, 'result')} and {counted(jobs, 'new job')}{which}.")


def _import(service: JobService, source: str) -> tuple[int, int]:
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("Pipe an export in, as in `ssh HOST accelmon export -o - | accelmon import -`.")
        return import_stream(service, sys.stdin.buffer, "The input")
    path = Path(source)
    if path.is_dir():
        jobs, skipped = read_logs(path)
        if skipped:
            warn(
                f"Left out {counted(len(skipped), 'log')} not named as the suite's are, such as {skipped[0]}."
            )
        return service.import_jobs(jobs)
    with path.open("rb") as stream:
        return import_stream(service, stream, source)
