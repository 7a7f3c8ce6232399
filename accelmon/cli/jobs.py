"""`jobs`, `logs`, `cancel` and `delete`."""

import sys

import click

from accelmon.cli.options import json_option
from accelmon.cli.output import console, print_json, warn
from accelmon.common.errors import AccelmonError
from accelmon.common.text import counted, printable_lines
from accelmon.jobs.records import ACTIVE, Job
from accelmon.jobs.service import JobService
from accelmon.reports.blocks import Cell, Column, Table
from accelmon.reports.cells import format_date

job_argument = click.argument("reference", metavar="JOB")

_COLUMNS = [
    Column("job", right=True),
    Column("status"),
    Column("cases", right=True),
    Column("started", spare=1),
    Column("host", spare=2),
    Column("what", wrap_at=24),
]


def _row(job: Job) -> list[Cell]:
    what = f"{job['name']}: {job['title']}" if job["name"] else job["title"]
    cases = f"{job['finished']}/{job['cases']}"
    return [
        *map(Cell, (str(job["id"]), job["status"], cases, format_date(job["created"]), job["host"], what))
    ]


@click.command()
@json_option
def jobs_command(as_json: bool) -> None:
    """List jobs, running and ended."""
    jobs = JobService().jobs()
    if as_json:
        for job in jobs:
            print_json(job)
    elif not jobs:
        print("No job has run yet. Try `accelmon run matmul`.")
    else:
        console().print(Table("", _COLUMNS, [_row(job) for job in jobs]))


@click.command()
@job_argument
def logs_command(reference: str) -> None:
    """Print what a job has written so far."""
    service = JobService()
    if output := service.output(job := service.job(reference)):
        if sys.platform == "win32" and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")  # a pipe or a file would get the code page
        print(printable_lines(output))
    else:
        warn(f"Job {job['id']} has no output here. See `accelmon results --job {job['id']}`.")


@click.command()
@job_argument
def cancel_command(reference: str) -> None:
    """Stop a job. Its finished results are kept."""
    service = JobService()
    if (job := service.job(reference))["status"] not in ACTIVE:
        warn(f"Job {job['id']} had already ended: {job['status']}.")
        return
    job = service.cancel(job)
    if job["status"] in ACTIVE:
        raise AccelmonError(f"Job {job['id']} was asked to stop, but has not. Look at it on {job['host']}.")
    print(printable_lines(f"Job {job['id']} has ended: {job['status']}."))


@click.command()
@job_argument
@click.option("--force", is_flag=True, help="Even if it reads as running on another host.")
def delete_command(reference: str, force: bool) -> None:
    """Delete a job, with its results and output."""
    service = JobService()
    service.delete(job := service.job(reference), force)
    print(f"Deleted job {job['id']}, with {counted(job['finished'], 'finished case')}.")
