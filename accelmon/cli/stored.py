"""What the commands that read the store have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from accelmon.cli.output import warn
from accelmon.jobs.records import Job
from accelmon.jobs.service import JobService


@contextmanager
def reading() -> Iterator[JobService]:
    """Ends by saying what was left out."""
    service = JobService()
    try:
        yield service
    finally:
        if note := service.left_out():
            warn(note)


def chosen_jobs(service: JobService, references: Sequence[str]) -> list[Job]:
    """Each named job once, or every job."""
    return list({job["uuid"]: job for job in map(service.job, references)}.values()) or service.jobs()
