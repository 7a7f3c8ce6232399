"""The process that owns a benchmark job: waits its turn, runs the cases, and says how it ended."""

import math
import signal
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from accelmon import __version__
from accelmon.common.text import counted
from accelmon.jobs.planning.check import CASE_TIMEOUT_S, DEADLINE_S
from accelmon.jobs.planning.plan import Plan
from accelmon.jobs.records import UNFINISHED, JobStatus, ResultStatus
from accelmon.jobs.running.cases import CaseRunner
from accelmon.jobs.running.launch import receive
from accelmon.jobs.running.queue import Ticket
from accelmon.jobs.running.readings import SharedSampler
from accelmon.jobs.running.recorder import Recorder
from accelmon.telemetry.host import core_limit, cpu_name

_POLL_S = 0.1


def job_status(statuses: Sequence[ResultStatus]) -> JobStatus:
    """`unsupported` is no failure, unless nothing ran."""
    return "done" if "ok" in statuses and set(statuses) <= {"ok", "unsupported"} else "failed"


class Runner:
    def __init__(self, recorder: Recorder, plan: Plan) -> None:
        self._recorder, self._plan = recorder, plan
        self._terminated = False
        signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, *_: object) -> None:
        self._terminated = True

    def _stop_reason(self) -> ResultStatus | None:
        if self._terminated:
            return "interrupted"
        return "cancelled" if self._recorder.cancel_requested() else None

    def _take_ticket(self) -> Ticket | None:
        try:
            return Ticket(target["physical"] for target in self._plan["targets"].values())
        except OSError as error:
            self._recorder.note(
                f"This job cannot queue ({error}), so it may overlap another. "
                "Set ACCELMON_TURNS to a local folder that you can write to."
            )
            return None
        finally:
            self._recorder.tell_launcher()

    def _wait_for_turn(self, ticket: Ticket) -> None:
        told = 0
        while (ahead := ticket.ahead()) and not self._stop_reason():
            if ahead != told:
                self._recorder.emit("waiting", note=f"behind {counted(ahead, 'job')}")
            told = ahead
            time.sleep(_POLL_S)

    def _describe_machine(self) -> None:
        targets = self._plan["targets"]
        self._recorder.job["machine"]["cpu"] = cpu_name()
        self._recorder.describe_machine(
            devices={name: target["device"]["name"] for name, target in targets.items()},
            versions={"accelmon": __version__, **self._plan["drivers"]},
            settings={"cores": core_limit(), **self._plan["limits"]},
        )

    def _run_cases(self, todo: Sequence[int], feed: SharedSampler) -> list[ResultStatus]:
        shared = self._plan, self._recorder, feed, self._stop_reason
        if self._recorder.job["kind"] != "check":
            return CaseRunner(*shared, self._plan["request"]["timeout_s"], math.inf).run(todo)
        by_device: dict[str, list[int]] = {}
        for index in todo:
            by_device.setdefault(self._plan["cases"][index]["device"], []).append(index)
        deadline = time.monotonic() + DEADLINE_S
        lanes = [CaseRunner(*shared, CASE_TIMEOUT_S, deadline, len(by_device)) for _ in by_device]
        with ThreadPoolExecutor(len(lanes)) as pool:
            return [
                status
                for statuses in pool.map(CaseRunner.run, lanes, by_device.values())
                for status in statuses
            ]

    def run(self, todo: Sequence[int], earlier: Sequence[ResultStatus]) -> None:
        statuses: list[ResultStatus] = []
        with ExitStack() as cleanup:
            if ticket := self._take_ticket():
                cleanup.callback(ticket.release)
                self._wait_for_turn(ticket)
            if not self._stop_reason():
                self._recorder.running()
                feed = cleanup.enter_context(closing(SharedSampler()))
                self._describe_machine()
                statuses = self._run_cases(todo, feed)
        if sum(status not in UNFINISHED for status in statuses) == len(todo):
            self._recorder.end(job_status([*earlier, *statuses]))
        else:
            self._recorder.end("interrupted" if self._terminated else "cancelled")


def main() -> None:
    recorder, orders = receive()
    for note in orders["notes"]:
        recorder.note(note)
    Runner(recorder, orders["plan"]).run(orders["todo"], orders["earlier"])
