"""What is kept of a job. These are plain dicts, as they are stored and printed as JSON."""

import socket
import time
import uuid
from typing import Any, Literal, TypedDict, cast

from accelmon.worker.protocol import Seconds
from accelmon.workloads.bench import Check, Rate
from accelmon.workloads.spec import Params

SCHEMA = 1

JobStatus = Literal["waiting", "running", "done", "failed", "cancelled", "interrupted"]
ResultStatus = Literal[
    "ok", "wrong", "unsupported", "out-of-memory", "failed", "timeout", "cancelled", "interrupted"
]
JobKind = Literal["run", "tour", "check", "exec", "imported"]

ACTIVE: tuple[JobStatus, ...] = ("waiting", "running")
UNFINISHED: tuple[ResultStatus, ...] = ("cancelled", "interrupted")  # `resume` runs these cases again
TRACED = ("utilization_percent", "memory_used_bytes", "power_w", "temperature_c", "clock_mhz")


class Telemetry(TypedDict):
    """One monitored device over a case's timed spans."""

    scope: Literal["device", "process"]
    mean_utilization_percent: float | None
    mean_power_w: float | None
    peak_memory_bytes: int | None
    peak_temperature_c: float | None
    energy_j: float | None
    energy_source: Literal["counter", "power"] | None
    throttled_s: float | None
    throttle: list[str] | None  # every reason seen


class Result(TypedDict):
    schema: int
    id: int | None  # None when the store could not take it
    job: int | None
    job_uuid: str
    case: int  # its place in the job's plan, from 0
    host: str
    started: float
    ended: float
    repeat: int
    workload: str
    device: str
    device_name: str | None
    params: Params
    status: ResultStatus
    message: str | None
    seconds: Seconds | None
    rate: Rate | None
    work_per_joule: float | None  # the numerator of the rate's unit, per joule
    check: Check | None
    telemetry: dict[str, Telemetry] | None  # by monitored device; those that ran the case come first
    telemetry_note: str | None  # why the device that ran it has none
    flags: list[str]
    details: dict[str, Any]


class Trace(TypedDict):
    """The devices over a whole case. A long one is thinned: each point is the peak since the last."""

    offsets_s: list[float]  # from the result's `started`
    devices: dict[str, dict[str, list[float | None]]]  # device -> one of TRACED -> a value for each offset
    spans_s: list[list[float]]  # the timed spans, as [start, end] offsets


class Evidence(TypedDict):
    """The bulky part of a result, read only when asked for."""

    timings: list[float]
    trace: Trace | None


class Case(TypedDict):
    workload: str
    device: str  # "cuda:0", or "cuda:0+cuda:1"
    params: Params
    repeat: int
    min_time_s: float | None  # None: until stopped


class Machine(TypedDict):
    cpu: str | None
    devices: dict[str, str]  # id -> name
    versions: dict[str, str]
    settings: dict[str, Any]


class Job(TypedDict):
    schema: int
    id: int | None  # None when the store could not take it
    uuid: str
    name: str | None
    host: str
    status: JobStatus
    cases: int
    finished: int
    kind: JobKind
    title: str  # what it runs, in a few words
    created: float
    machine: Machine


def new_job(kind: JobKind, title: str, cases: int, name: str | None = None) -> Job:
    return Job(
        schema=SCHEMA,
        id=None,
        uuid=str(uuid.uuid4()),
        name=name or None,
        host=socket.gethostname(),
        status="waiting",
        cases=cases,
        finished=0,
        kind=kind,
        title=title,
        created=time.time(),
        machine=Machine(cpu=None, devices={}, versions={}, settings={}),
    )


def new_result(job: Job, case: int, **known: Any) -> Result:
    blank: dict[str, Any] = dict.fromkeys(Result.__annotations__)
    blank.update(schema=SCHEMA, job=job["id"], job_uuid=job["uuid"], host=job["host"], case=case, repeat=1)
    blank.update(params={}, flags=[], details={})
    return cast(Result, blank | known)
