"""The export format: a header, each job and then its results, and a checksum; one JSON object a line.

It is ASCII, and the checksum leaves line endings out, so a Windows redirect or `ssh -t` does it no harm.
"""

import codecs
import hashlib
import io
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from accelmon import __version__
from accelmon.common.errors import AccelmonError
from accelmon.jobs.records import Job
from accelmon.jobs.service import JobService
from accelmon.jobs.validation import Invalid, validate_evidence, validate_job, validate_result
from accelmon.metering.records import Kept

FORMAT = "accelmon-export"
VERSION = 1
LONGEST_LINE = 64 * 2**20


def export_lines(service: JobService, jobs: Iterable[Job]) -> Iterator[str]:
    return sealed(_records(service, jobs))


def _records(service: JobService, jobs: Iterable[Job]) -> Iterator[dict[str, Any]]:
    yield {"format": FORMAT, "version": VERSION, "accelmon": __version__}
    for job in jobs:
        yield {"job": job}
        for result in service.results(job["id"]):
            yield {"result": result, "evidence": service.evidence(result["id"] or 0)}


def sealed(records: Iterable[object]) -> Iterator[str]:
    """A line for each record, and last their checksum."""
    digest = hashlib.sha256()
    for record in records:
        line = json.dumps(record, separators=(",", ":"))
        digest.update(line.encode())
        yield line + "\n"
    yield json.dumps({"sha256": digest.hexdigest()}) + "\n"


def import_stream(service: JobService, source: IO[bytes], name: str) -> tuple[int, int]:
    """Returns how many jobs and results were new. The store is not opened until all of it is known good."""
    with tempfile.TemporaryFile() as copy:
        start = source.read(4096)
        encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        try:
            _check_header(start.decode(encoding, "replace").lstrip().partition("\n")[0])
            copy.write(start)
            shutil.copyfileobj(source, copy)
            text = io.TextIOWrapper(copy, encoding, errors="replace")
            _check_seal(text)
            _check_records(text)
        except Invalid as fault:
            raise AccelmonError(f"{name} {fault}. Nothing was imported.") from None
        return service.import_jobs(_jobs(text))


def _check_header(line: str) -> None:
    if not line:
        raise Invalid("is empty. If it came through a pipe, see why the export failed")
    try:
        header = json.loads(line)
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise Invalid("is not an accelmon export. Make one with `accelmon export -o FILE`")
    version = header.get("version")
    if type(version) is int and version > VERSION:
        raise Invalid(
            f"is in export format {version}, from a newer accelmon; this one reads up to {VERSION}. Upgrade"
        )
    if version != VERSION:
        raise Invalid("is damaged: its header has no known version. Export it again")


def _lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    text.seek(0)
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise Invalid(f"is damaged: line {number} is over {LONGEST_LINE >> 20} MiB long. Export it again")
        if line.strip():
            yield number, line.strip()


def _check_seal(text: IO[str]) -> None:
    digest, last = hashlib.sha256(), ""
    for _, line in _lines(text):
        digest.update(last.encode())
        last = line
    if not (last.startswith('{"sha256"') and last.endswith("}")):
        raise Invalid("does not end with its checksum: it was cut short or added to. Export it again")
    if last != json.dumps({"sha256": digest.hexdigest()}):
        raise Invalid("is damaged or was edited: its checksum does not match. Export it again")


def _body(text: IO[str]) -> Iterator[tuple[int, str]]:
    """The lines between the header and the checksum."""
    lines = _lines(text)
    next(lines)
    held = next(lines)
    for following in lines:
        yield held
        held = following


def _check_records(text: IO[str]) -> None:
    cases: dict[str, set[int]] = {}  # by job, the latest last
    for number, line in _body(text):
        try:
            _check_record(json.loads(line), cases)
        except (Invalid, ValueError, RecursionError) as error:
            fault = error if isinstance(error, Invalid) else "it is not JSON"
            advice = "If a newer accelmon wrote it, upgrade"
            raise Invalid(f"cannot be read at line {number}: {fault}. {advice}") from None


def _check_record(record: Any, cases: dict[str, set[int]]) -> None:
    if not isinstance(record, dict) or ("job" in record) == ("result" in record):
        raise Invalid("it is neither a job nor a result")
    if "job" in record:
        validate_job(record["job"])
        if record["job"]["uuid"] in cases:
            raise Invalid("this job is there twice")
        cases[record["job"]["uuid"]] = set()
        return
    result = record["result"]
    validate_result(result)
    validate_evidence(record.get("evidence"))
    if result["job_uuid"] != next(reversed(cases), None):
        raise Invalid("this result does not follow its job")
    if result["case"] in cases[result["job_uuid"]]:
        raise Invalid("this result is there twice")
    cases[result["job_uuid"]].add(result["case"])


def _jobs(text: IO[str]) -> Iterator[tuple[Job, list[Kept]]]:
    held: tuple[Job, list[Kept]] | None = None
    for _, line in _body(text):
        record = json.loads(line)
        if "job" in record:
            if held:
                yield held
            held = (record["job"], [])
        elif held:
            held[1].append((record["result"], record["evidence"]))
    if held:
        yield held
