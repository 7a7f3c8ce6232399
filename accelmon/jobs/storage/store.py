"""Jobs and their results. Any call may wait on a lock or raise a StoreError."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from accelmon.common.errors import AccelmonError, UsageError
from accelmon.common.folders import store_path
from accelmon.common.machine import is_here
from accelmon.common.processes import is_alive, start_time
from accelmon.common.text import counted
from accelmon.jobs.records import ACTIVE, Job, JobStatus, Machine
from accelmon.jobs.storage.database import corrupt, transaction
from accelmon.metering.records import SCHEMA, UNFINISHED, Evidence, Kept, Result, completed

_JOB_FIELDS = ("uuid", "name", "host", "status", "cases", "kind", "title", "created")
_SELECT_JOBS = f"""SELECT id, {", ".join(_JOB_FIELDS)}, machine, pid, pid_started,
    (SELECT count(*) FROM results WHERE job = jobs.id AND finished) AS finished FROM jobs"""
# What a filter looks through. Only a filtered or sorted page reads the whole table.
_SEARCHED = " || ' ' || ".join(
    [f"coalesce(json_extract(record, '$.{key}'), '')" for key in ("workload", "device", "device_name")]
    + [f"json_extract(record, '$.{key}')" for key in ("status", "host", "flags")]
    + ["""replace(replace(json_extract(record, '$.params'), '"', ''), ':', '=')"""]
    + ["(SELECT coalesce(name, '') || ' ' || title FROM jobs WHERE jobs.id = job)"]
)
ORDERS = {
    "id": "id",
    "workload": "json_extract(record, '$.workload')",
    "device": "json_extract(record, '$.device')",
    "time": "json_extract(record, '$.seconds.median')",
    "rate": "json_extract(record, '$.rate.value')",
    "status": "json_extract(record, '$.status')",
}


class Store:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or store_path()

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with transaction(self.path) as database:
            return database.execute(query, values).fetchall()

    def _write(self, statement: str, *values: object) -> None:
        with transaction(self.path, write=True) as database:
            database.execute(statement, [_storable(value) for value in values])

    def _decode(self, data: str | bytes) -> Any:
        try:
            return json.loads(zlib.decompress(data) if isinstance(data, bytes) else data)
        except (ValueError, zlib.error) as error:
            raise corrupt(self.path) from error

    def stamp(self) -> object:
        """Differs after any change, and waits for no lock."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def examine(self) -> str:
        """Where it is and what it holds. Raises if it is corrupt or cannot be written."""
        path = self.path
        if self._read("PRAGMA quick_check(1)")[0][0] != "ok":
            raise corrupt(path)
        folder = next(parent for parent in path.parents if parent.exists())
        if not (
            folder.is_dir() and all(os.access(each, os.W_OK) for each in (folder, path) if each.exists())
        ):
            remedy = "check its permissions, or set ACCELMON_HOME to another folder"
            raise AccelmonError(f"{path} cannot be written: {remedy}.")
        return f"{path} holds {counted(self._read('SELECT count(*) FROM jobs')[0][0], 'job')}."

    def add_job(self, job: Job, plan: Mapping[str, Any] | None = None) -> int:
        """The job is this process's until a runner claims it."""
        with transaction(self.path, write=True) as database:
            return _insert_job(database, job, plan, os.getpid())

    def import_jobs(self, jobs: Iterable[tuple[Job, Sequence[Kept]]]) -> tuple[int, int]:
        """Adds what is not here yet, all or nothing. Returns how many jobs and results were new."""
        new_jobs = new_results = 0
        with transaction(self.path, write=True) as database:
            for job, kept in jobs:
                # No runner here will ever finish a job that was exported part-way.
                job = {**job, "status": "interrupted" if job["status"] in ACTIVE else job["status"]}
                known = database.execute("SELECT id FROM jobs WHERE uuid = ?", [job["uuid"]]).fetchall()
                job_id = known[0]["id"] if known else _insert_job(database, job, None, None)
                held = dict(database.execute("SELECT place, finished FROM results WHERE job = ?", [job_id]))
                fresh = [(r, e) for r, e in kept if _is_finished(r) > held.get(r["case"], -1)]
                for result, evidence in fresh:
                    _insert_result(database, job_id, result, evidence)
                if known and (fresh or job["status"] == "done"):
                    database.execute(
                        "UPDATE jobs SET status = ?, machine = ? WHERE id = ? AND pid IS NULL",
                        [job["status"], json.dumps(job["machine"]), job_id],
                    )
                new_jobs += not known
                new_results += len(fresh)
        return new_jobs, new_results

    def claim(self, job_id: int, status: JobStatus) -> None:
        """Makes this process the one whose death interrupts the job."""
        statement = "UPDATE jobs SET status = ?, pid = ?, pid_started = ? WHERE id = ?"
        self._write(statement, status, os.getpid(), start_time(os.getpid()), job_id)

    def reopen(self, job_id: int) -> None:
        """Claims an ended job. Of several that try at once, one succeeds."""
        with transaction(self.path, write=True) as database:
            rows = database.execute(f"{_SELECT_JOBS} WHERE id = ?", [job_id]).fetchall()
            if not rows or (rows[0]["status"] in ACTIVE and not _runner_is_gone(rows[0])):
                raise AccelmonError(f"Job {job_id} is already under way. See `accelmon jobs`.")
            database.execute(
                "UPDATE jobs SET status = 'waiting', pid = ?, pid_started = ? WHERE id = ?",
                [os.getpid(), start_time(os.getpid()), job_id],
            )

    def set_machine(self, job_id: int, machine: Machine) -> None:
        self._write("UPDATE jobs SET machine = ? WHERE id = ?", json.dumps(machine), job_id)

    def rename(self, job_id: int, name: str | None) -> None:
        self._write("UPDATE jobs SET name = ? WHERE id = ?", name or None, job_id)

    def delete_job(self, job_id: int) -> None:
        self._write("DELETE FROM jobs WHERE id = ?", job_id)

    def _jobs(self, condition: str, *values: object) -> list[Job]:
        query = f"{_SELECT_JOBS} WHERE {condition} ORDER BY id"
        jobs = []
        for row in self._read(query, *values):
            job = {key: row[key] for key in ("id", *_JOB_FIELDS, "finished")}
            if row["status"] in ACTIVE and _runner_is_gone(row):
                # It may have ended well since the row was read.
                again = self._read("SELECT status, pid FROM jobs WHERE id = ?", row["id"])
                if not again or tuple(again[0]) != (row["status"], row["pid"]):
                    return self._jobs(condition, *values)
                job["status"] = "interrupted"
            jobs.append(cast(Job, {"schema": SCHEMA, **job, "machine": self._decode(row["machine"])}))
        return jobs

    def jobs(self, ids: Iterable[int] | None = None) -> list[Job]:
        """Oldest first."""
        if ids is None:
            return self._jobs("1")
        return self._jobs("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))

    def active_jobs(self) -> list[Job]:
        return [job for job in self._jobs("status IN (?, ?)", *ACTIVE) if job["status"] in ACTIVE]

    def job(self, reference: int | str) -> Job:
        """By id, UUID or name. Of several with one name, the newest."""
        text = _storable(str(reference))
        found = self._jobs("id = ?", text) or self._jobs("uuid = ? OR name = ?", text, text)
        if found:
            return found[-1]
        newest = [str(row["id"]) for row in self._read("SELECT id FROM jobs ORDER BY id DESC LIMIT 5")]
        hint = f"The newest are {', '.join(newest)}; see `accelmon jobs`" if newest else "None has run yet"
        raise UsageError(f"There is no job {text!r}. {hint}.")

    def plan(self, job_id: int) -> dict[str, Any] | None:
        rows = self._read("SELECT plan FROM jobs WHERE id = ? AND plan IS NOT NULL", job_id)
        return self._decode(rows[0]["plan"]) if rows else None

    def add_result(self, job_id: int, result: Result, evidence: Evidence) -> int:
        """Takes the place of a cancelled or interrupted result of the same case."""
        with transaction(self.path, write=True) as database:
            return _insert_result(database, job_id, result, evidence)

    def _results(self, rest: str, *values: object) -> list[Result]:
        rows = self._read(f"SELECT id, job, record FROM results {rest}", *values)
        return [completed(self._decode(row["record"]) | {"id": row["id"], "job": row["job"]}) for row in rows]

    def results(self, job_id: int | None = None) -> list[Result]:
        """One job's in the order of its plan, or all of them, oldest first."""
        if job_id is None:
            return self._results("ORDER BY id")
        return self._results("WHERE job = ? ORDER BY place", job_id)

    def page(
        self, limit: int, offset: int = 0, order: str = "id", descending: bool = True, matching: str = ""
    ) -> list[Result]:
        """Results that hold every word of `matching`, in one of ORDERS, with unknown values last."""
        words = _storable(matching).lower().split()
        where = " AND ".join([f"instr(lower({_SEARCHED}), ?)"] * len(words)) or "1"
        direction = "DESC" if descending else "ASC"
        keys = f"{ORDERS[order]} IS NULL, {ORDERS[order]} {direction}, id DESC"
        if order == "id":
            keys = f"id {direction}"
        return self._results(f"WHERE {where} ORDER BY {keys} LIMIT ? OFFSET ?", *words, limit, offset)

    def evidence(self, result_id: int) -> Evidence:
        rows = self._read("SELECT packed FROM evidence WHERE result = ?", result_id)
        return self._decode(rows[0]["packed"]) if rows else Evidence(timings=[], trace=None)


def _runner_is_gone(row: sqlite3.Row) -> bool:
    return is_here(row["host"]) and not is_alive(row["pid"], row["pid_started"])


def _is_finished(result: Result) -> bool:
    return result["status"] not in UNFINISHED


def _storable(value: Any) -> Any:
    """Arguments that were not UTF-8 arrive with lone surrogates, which SQLite refuses."""
    return value.encode("utf-8", "replace").decode() if isinstance(value, str) else value


def _insert_job(
    database: sqlite3.Connection, job: Job, plan: Mapping[str, Any] | None, pid: int | None
) -> int:
    values = {key: _storable(value) for key, value in job.items() if key in _JOB_FIELDS}
    values.update(machine=json.dumps(job["machine"]), plan=json.dumps(plan) if plan else None)
    values.update(pid=pid, pid_started=start_time(pid) if pid else None)
    marks = ", ".join("?" * len(values))
    cursor = database.execute(f"INSERT INTO jobs ({', '.join(values)}) VALUES ({marks})", [*values.values()])
    return cast(int, cursor.lastrowid)


def _insert_result(database: sqlite3.Connection, job_id: int, result: Result, evidence: Evidence) -> int:
    database.execute(
        "DELETE FROM results WHERE job = ? AND place = ? AND NOT finished", [job_id, result["case"]]
    )
    cursor = database.execute(
        "INSERT INTO results (job, place, finished, record) VALUES (?, ?, ?, ?)",
        [job_id, result["case"], _is_finished(result), json.dumps(result)],
    )
    packed = zlib.compress(json.dumps(evidence, separators=(",", ":")).encode())
    database.execute("INSERT INTO evidence VALUES (?, ?)", [cursor.lastrowid, packed])
    return cast(int, cursor.lastrowid)
