"""The `details` of a result of the workload `exec`."""

from typing import Literal, TypedDict

WORKLOAD = "exec"

Mode = Literal["exec", "attach", "measure"]
Scope = Literal["process", "device"]


class Finding(TypedDict):
    code: str
    device: str | None
    message: str  # what is wrong, and what to do
    evidence: str


class Details(TypedDict):
    mode: Mode
    pid: int | None
    exit_code: int | None
    signal: str | None
    wall_s: float
    cpu_s: float | None
    peak_host_memory_bytes: int | None
    host_memory_method: str | None  # "rss" for one process; for several "pss", or "rss-sum", which overstates
    peak_gpu_memory_bytes: int | None
    gpu_memory_scope: Scope | None
    last_host_memory_bytes: int | None
    last_gpu_memory_bytes: int | None
    last_lines: list[str] | None  # of a detached command that failed
    findings: list[Finding]
