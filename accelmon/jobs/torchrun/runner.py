"""A node's runner: in the foreground, with no ticket, and with only node 0 keeping anything."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from accelmon.common.errors import AccelmonError
from accelmon.jobs.follower import Follower
from accelmon.jobs.planning.interpreters import interpreters
from accelmon.jobs.planning.plan import Plan, Request
from accelmon.jobs.records import Case, Evidence, Job, Result, ResultStatus, new_job
from accelmon.jobs.running.cases import CaseRunner
from accelmon.jobs.running.launch import register
from accelmon.jobs.running.readings import SharedSampler
from accelmon.jobs.running.recorder import Recorder
from accelmon.jobs.running.runner import Runner
from accelmon.jobs.running.workers import Workers
from accelmon.jobs.torchrun.merging import merge_results, merge_trace, take_failure
from accelmon.jobs.torchrun.messages import PATIENCE_S, NodeMessages
from accelmon.jobs.torchrun.node import Node, plan_node, refuse_unfit
from accelmon.worker.protocol import Order
from accelmon.workloads.bench import Rank

_SIGNALLED_PATIENCE_S = 5.0  # torchrun kills us 30 s after it asks


class _NodeRecorder(Recorder):
    def __init__(self, job: Job, node: Node, post: NodeMessages) -> None:
        self.piped: deque[bytes] = deque()
        self._node, self._post = node, post
        super().__init__(job)

    def tell_launcher(self, line: bytes = b"\n") -> None:
        self.piped.append(line)

    def save(self, result: Result, evidence: Evidence) -> None:
        post = self._post
        if self._node.index > 0:
            post.send(result["status"], result["message"], result, evidence["trace"])
            # On a failure torchrun ends every node, so node 0 must have stored the cause first.
            post.wait(_SIGNALLED_PATIENCE_S if result["status"] == "interrupted" else PATIENCE_S)
        elif result["status"] == "ok":
            post.wait()
        stopped_by_it = result["status"] == "failed" and result["message"] is None
        if post.failure and (result["status"] == "ok" or stopped_by_it):
            take_failure(result, post.failure)
        if self._node.index == 0 and result["status"] == "ok":
            self._merge(result, evidence)
        super().save(result, evidence)
        if self._node.index == 0:
            post.send(result["status"], result["message"])

    def _merge(self, result: Result, evidence: Evidence) -> None:
        reports = sorted(self._post.reports, key=lambda report: report["node"])
        merge_results(result, [report["result"] for report in reports if report["result"]], self._node.count)
        for report in reports:
            if evidence["trace"] and report["trace"]:
                merge_trace(evidence["trace"], report["trace"], report["host"])


@dataclass
class _NodeLane(CaseRunner):
    node: Node = field(kw_only=True)

    def run(self, indexes: Sequence[int]) -> list[ResultStatus]:
        """Even if another node has already failed, so that there is a result to say why."""
        try:
            return [self._run_case(0)["status"]]
        finally:
            self._dismiss()

    def _order(self, case: Case, crew: Workers, rank: int) -> Order:
        order = super()._order(case, crew, rank)
        order["rank"] = Rank(index=self.node.rank + rank, count=self.node.ranks, rendezvous="env://")
        return order


class _NodeRunner(Runner):
    def __init__(self, recorder: Recorder, plan: Plan, node: Node, post: NodeMessages) -> None:
        super().__init__(recorder, plan)
        self._node, self._post = node, post

    def _take_ticket(self) -> None:
        """A node that queued would hold up all the others."""

    def _reason_to_stop(self) -> ResultStatus | None:
        return self._stop_reason() or ("failed" if self._post.failure else None)

    def _run_cases(self, todo: Sequence[int], feed: SharedSampler) -> list[ResultStatus]:
        timeout_s = self._plan["request"]["timeout_s"]
        lane = _NodeLane(self._plan, self._recorder, feed, self._reason_to_stop, timeout_s, node=self._node)
        statuses = lane.run(todo)
        self._terminated |= "interrupted" in statuses  # it may have been another node that was signalled
        return statuses

    def run_and_close(self) -> None:
        try:
            self.run([0], [])
        except Exception:
            self._recorder.end("interrupted")  # we are the viewer too, so no death would tell it
            raise
        finally:
            self._post.close()


def start_node(request: Request, node: Node) -> Follower:
    """Runs this node's part in a thread, which the process waits for as it exits."""
    refuse_unfit(request)
    post = NodeMessages(node, interpreters(request.python)["torch"])
    try:
        plan = plan_node(request, node)
    except AccelmonError as error:
        post.send("failed", str(error))  # or the other nodes would wait for this one
        if node.index > 0:
            post.wait()
        post.close()
        raise
    job = new_job("run", plan["title"], 1, request.name)
    notes = register(job) if node.index == 0 else []  # with no plan kept: one machine could not resume it
    recorder = _NodeRecorder(job, node, post)
    for note in plan["notes"] + notes:
        recorder.note(note)
    threading.Thread(target=_NodeRunner(recorder, plan, node, post).run_and_close).start()
    return Follower(job, recorder.piped)
