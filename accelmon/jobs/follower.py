"""A viewer's side of a job: its events so far, folded into its present state. Never reads the store."""

import json
import socket
from collections import deque
from contextlib import suppress
from typing import Any

from accelmon.common.processes import is_alive
from accelmon.jobs.records import ACTIVE, Job, JobStatus, Result
from accelmon.jobs.storage.folder import JobFolder

Event = dict[str, Any]  # recorder.py lists the kinds


class Follower:
    def __init__(self, job: Job, piped: deque[bytes] | None = None) -> None:
        self.job = job
        self.folder = JobFolder(job["uuid"])
        self.status: JobStatus = job["status"]
        self.waiting_note: str | None = None
        self.cases: dict[int, Event] = {}  # those under way, by index: `case`, then the latest `progress`
        self.results: list[Result] = []
        self.notes: list[str] = []
        self.runner: Event | None = None  # the `opened` event
        self._piped = deque() if piped is None else piped
        self._offset = 0

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def finished(self) -> int:
        """Counting those of an earlier attempt, when the job was resumed."""
        return int((self.runner or {}).get("finished", 0)) + len(self.results)

    def runs_here(self) -> bool:
        return self.runner is not None and self.runner["host"] == socket.gethostname()

    def poll(self) -> list[Event]:
        """The events since the last call. A runner that died gives `ended`, as `interrupted`."""
        # Asked before reading, so that what it wrote as it ended is not missed.
        dead = self.runner and self.runs_here() and not is_alive(self.runner["pid"], self.runner["started"])
        events = []
        for line in self._new_lines():
            with suppress(ValueError):
                events.append(json.loads(line))
        for event in events:
            self._apply(event)
        if dead and self.active and not events:
            events.append({"event": "ended", "time": None, "status": "interrupted"})
            self._apply(events[-1])
        return events

    def _new_lines(self) -> list[bytes]:
        piped = [self._piped.popleft() for _ in range(len(self._piped))]  # always later than the file's
        try:
            with self.folder.events.open("rb") as events:
                events.seek(self._offset)
                data = events.read()
        except OSError:
            return piped
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        return whole.splitlines() + piped

    def _apply(self, event: Event) -> None:
        match event["event"]:
            case "opened":
                self.runner = event
            case "waiting":
                self.waiting_note = event["note"]
            case "running":
                self.status, self.waiting_note = "running", None
            case "machine":
                self.job = {**self.job, "machine": event["machine"]}
            case "case":
                self.cases[event["index"]] = {**event, "started": event["time"]}
            case "progress" if event["index"] in self.cases:
                self.cases[event["index"]].update(event)
            case "result":
                self.cases.pop(event["result"]["case"], None)
                self.results.append(event["result"])
            case "note":
                self.notes.append(event["message"])
            case "ended":
                self.status = event["status"]
                self.cases.clear()
