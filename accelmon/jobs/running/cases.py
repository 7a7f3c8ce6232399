"""Runs cases one after another, keeping a worker between them where that is safe."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from accelmon.common.folders import cache_folder
from accelmon.jobs.planning.matching import Target
from accelmon.jobs.planning.plan import Plan, targets_of
from accelmon.jobs.records import Case, Evidence, Result, ResultStatus, new_result
from accelmon.jobs.running.attempt import Attempt, Ending
from accelmon.jobs.running.pace import Pace
from accelmon.jobs.running.readings import SharedSampler
from accelmon.jobs.running.recorder import Recorder
from accelmon.jobs.running.workers import Message, Workers
from accelmon.metering.meter import Meter
from accelmon.metering.results import device_state, join, monitored_by
from accelmon.telemetry.host import core_limit, free_memory_bytes
from accelmon.worker.protocol import Order


@dataclass
class CaseRunner:
    plan: Plan
    recorder: Recorder
    feed: SharedSampler
    stop_reason: Callable[[], ResultStatus | None]
    timeout_s: float | None
    deadline: float = math.inf
    lanes: int = 1  # how many share the host with this one, itself included

    def __post_init__(self) -> None:
        self._crew: Workers | None = None
        self._crew_for: tuple[str, int] | None = None
        self._pace = Pace()
        self._next_progress = 0.0

    def run(self, indexes: Sequence[int]) -> list[ResultStatus]:
        statuses, cases = [], [self.plan["cases"][index] for index in indexes]
        try:
            for place, index in enumerate(indexes):
                if self.stop_reason():
                    break
                self._pace.begin(cases[place], cases[place + 1 :])
                statuses.append(self._run_case(index)["status"])
        finally:
            self._dismiss()
        return statuses

    def _dismiss(self) -> None:
        if self._crew:
            self._crew.dismiss()
        self._crew = None

    def _crew_of(self, case: Case, targets: list[Target]) -> Workers:
        """Each repeat has a fresh worker, since one process understates the spread."""
        if self._crew and (self._crew_for != (case["device"], case["repeat"]) or not self._crew.alive()):
            self._dismiss()
        python = self.plan["pythons"][targets[0]["device"]["backend"]]
        self._crew = self._crew or Workers(case["device"].split("+"), python, self._cores_each(len(targets)))
        self._crew_for = case["device"], case["repeat"]
        return self._crew

    def _cores_each(self, ranks: int) -> float:
        return max(1.0, core_limit() / (self.lanes * ranks))

    def _order(self, case: Case, crew: Workers, rank: int) -> Order:
        return Order(
            workload=case["workload"],
            params=case["params"],
            min_time_s=case["min_time_s"],
            rank=crew.rank(rank),
            cache_folder=str(cache_folder()),
            cores=self._cores_each(len(crew.pids)),
            host_free_bytes=free_memory_bytes() // (self.lanes * len(crew.pids)),
        )

    def _attempt(self, index: int, meter: Meter) -> tuple[Ending, float]:
        case, folder = self.plan["cases"][index], self.recorder.folder
        began, log_start = time.monotonic(), folder.log_size()
        try:
            crew = self._crew_of(case, targets_of(case["device"], self.plan["targets"]))
        except OSError as error:
            return {"status": "failed", "message": f"The worker could not be started: {error}."}, 0.0
        meter.own_pids = crew.pids
        attempt = Attempt(
            crew,
            [self._order(case, crew, rank) for rank in range(len(crew.pids))],
            meter,
            self.timeout_s,
            self.deadline,
            self.stop_reason,
            on_message=lambda message: self._pass_on(message, index, began),
            last_words=lambda: folder.last_lines(3, since=log_start),
        )
        ending = attempt.run()
        # After a failure the context may be spoilt, and a process group is not joined twice.
        if ending["status"] not in ("ok", "unsupported") or len(crew.pids) > 1:
            self._dismiss()
        return ending, attempt.cpu_s

    def _run_case(self, index: int) -> Result:
        case, started = self.plan["cases"][index], time.time()
        targets = targets_of(case["device"], self.plan["targets"])
        monitored = monitored_by(targets)
        self.recorder.emit(
            "case", index=index, case=case, monitored=monitored, job_left_s=self._pace.job_left_s(0, None)
        )
        meter = Meter([*monitored, "cpu"])
        with self.feed.into(meter):
            ending, own_cpu_s = self._attempt(index, meter)
            meter.end_span(time.time())
            # The other lanes' workers would be taken for strangers on the CPU.
            measured = join(ending, targets, meter, own_cpu_s if self.lanes == 1 else None)
        if measured["status"] == "out-of-memory" and case["workload"] in self.plan["where_it_fits"]:
            measured["status"] = "unsupported"
        if self.recorder.job["kind"] == "check":
            measured["details"]["device_state"] = device_state(targets, meter)
            measured["details"]["left_out"] = self.plan["left_out"]
        result = new_result(
            self.recorder.job,
            index,
            **{key: value for key, value in case.items() if key != "min_time_s"},
            device_name=" + ".join(dict.fromkeys(target["device"]["name"] for target in targets)),
            started=started,
            ended=time.time(),
            **measured,
        )
        self.recorder.save(result, Evidence(timings=ending.get("timings", []), trace=meter.trace(started)))
        self._pace.end(case, result["ended"] - started)
        return result

    def _pass_on(self, message: Message, index: int, began: float) -> None:
        if message["event"] == "ready":
            self.recorder.describe_machine(versions=message["versions"], settings=message["settings"])
            return
        now = time.monotonic()
        if now < self._next_progress:
            return
        # A long case reports less often, which keeps its events small.
        self._next_progress = now + min(5.0, max(0.2, (now - began) / 300))
        job_left_s = self._pace.job_left_s(now - began, message["left_s"])
        self.recorder.emit(**message, index=index, job_left_s=job_left_s)
