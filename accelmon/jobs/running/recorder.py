"""A runner's side of a job: tells viewers what happens, and keeps each result at once."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, cast

from accelmon.common.machine import host_name
from accelmon.common.processes import start_time
from accelmon.jobs.events import CaseBegan, CaseEnded, Described, Ended, Event, Noted, Opened, Running, encode
from accelmon.jobs.records import Case, Job, JobStatus, Machine
from accelmon.jobs.storage.database import StoreError
from accelmon.jobs.storage.folder import JobFolder
from accelmon.jobs.storage.store import Store
from accelmon.metering.records import Evidence, Kept, Result


class Recorder:
    """No failure of the disk or the store is raised: it becomes a note, and the job goes on."""

    def __init__(self, job: Job, launcher: Callable[[bytes], object] | None = None) -> None:
        self.job = job
        self.folder = JobFolder(job["uuid"])
        self.notes: list[str] = []
        self._store = Store()
        self._launcher = launcher
        self._file_works = True
        self._unsaved: list[Kept] = []
        self._lock = threading.Lock()
        self._use_store(lambda job_id: self._store.claim(job_id, "waiting"))
        host, pid = host_name(), os.getpid()
        self.emit(
            Opened(event="opened", host=host, pid=pid, started=start_time(pid), finished=job["finished"])
        )

    def emit(self, event: Event) -> None:
        line = encode(event)
        with self._lock:
            if self._file_works:
                try:
                    with self.folder.events.open("ab") as events:
                        events.write(line)
                except OSError:
                    self._file_works = False
            if not self._file_works and event["event"] != "progress":
                self.tell_launcher(line)

    def tell_launcher(self, line: bytes = b"\n") -> None:
        """The first line lets `start_runner` return. Later ones are events that the disk refused."""
        if self._launcher:
            with suppress(OSError):
                self._launcher(line)

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            self.emit(Noted(event="note", message=message))

    def _use_store(self, change: Callable[[int], object]) -> None:
        try:
            if self.job["id"] is not None:
                change(self.job["id"])
        except StoreError as error:
            self.note(str(error))

    def cancel_requested(self) -> bool:
        return os.path.exists(self.folder.cancel_file)  # noqa: PTH110  (pathlib's raises if NFS is away)

    def running(self) -> None:
        self._use_store(lambda job_id: self._store.claim(job_id, "running"))
        self.emit(Running(event="running"))

    def began(self, index: int, case: Case, devices: list[str], left_s: float | None = None) -> None:
        now = time.time()
        new = CaseBegan(event="case", time=now, index=index, case=case, monitored=devices, job_left_s=left_s)
        self.emit(new)

    def describe_machine(self, **parts: Mapping[str, Any]) -> None:
        """Adds to the machine's `devices`, `versions` or `settings`, and saves it."""
        with self._lock:
            known: dict[str, Any] = dict(self.job["machine"])
            known |= {name: {**known[name], **part} for name, part in parts.items()}
            self.job["machine"] = cast(Machine, known)
        self._use_store(lambda job_id: self._store.set_machine(job_id, self.job["machine"]))
        self.emit(Described(event="machine", machine=self.job["machine"]))

    def _keep(self, result: Result, evidence: Evidence) -> None:
        self._use_store(
            lambda job_id: result.update({"id": self._store.add_result(job_id, result, evidence)})
        )

    def save(self, result: Result, evidence: Evidence) -> None:
        self._keep(result, evidence)
        if result["id"] is None:
            self._unsaved.append((result, evidence))
        self.emit(CaseEnded(event="result", result=result))

    def end(self, status: JobStatus) -> None:
        for result, evidence in self._unsaved:  # the lock or the full disk may have passed
            self._keep(result, evidence)
            if result["id"] is None:
                break
        self.job["status"] = status
        self._use_store(lambda job_id: self._store.claim(job_id, status))
        self.emit(Ended(event="ended", status=status))
