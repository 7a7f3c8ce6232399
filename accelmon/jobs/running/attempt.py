"""One case, from its order to its outcome."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from accelmon.common.processes import describe_exit
from accelmon.jobs.records import ResultStatus
from accelmon.jobs.running.workers import Message, Workers
from accelmon.metering.meter import Meter
from accelmon.worker.protocol import Order

_POLL_S = 0.05
_START_LIMIT_S = 300.0  # torch can take minutes to load from a network disk
_STOP_GRACE_S = 1.5

Ending = dict[str, Any]  # an Outcome, or just `status` and `message`


@dataclass
class Attempt:
    crew: Workers
    orders: list[Order]  # one for each rank
    meter: Meter
    timeout_s: float | None  # counted from when the workers are ready
    deadline: float  # time.monotonic(); may be infinite
    stop_reason: Callable[[], ResultStatus | None]
    on_message: Callable[[Message], None]  # rank 0's `ready` and `progress`
    last_words: Callable[[], list[str]]
    cpu_s: float = 0.0  # used by the workers inside the timed spans

    def run(self) -> Ending:
        ending = self._await(lambda: self.crew.ready == len(self.orders), _START_LIMIT_S, starting=True)
        if ending:
            return ending
        for rank, order in enumerate(self.orders):
            self.crew.send(rank, order)
        ending = self._await(self._all_answered, self.timeout_s or math.inf)
        if ending and ending["status"] == "cancelled" and self.orders[0]["min_time_s"] is None:
            return self._stop_gracefully() or ending
        return ending or self._outcomes[0]

    def __post_init__(self) -> None:
        self._outcomes: dict[int, Ending] = {}
        self._span_cpu_s: dict[int, float] = {}

    def _all_answered(self) -> bool:
        return len(self._outcomes) == len(self.orders)

    def _await(self, done: Callable[[], bool], limit_s: float, starting: bool = False) -> Ending | None:
        """None if `done` came true; else what cut the case short."""
        began = time.monotonic()
        while not done():
            if reason := self.stop_reason():
                return {"status": reason, "message": None}
            if time.monotonic() > min(began + limit_s, self.deadline):
                what = "The worker had not started" if starting else "It had not ended"
                remedy = "See `accelmon doctor`." if starting else "Try a smaller size or a longer --timeout."
                return {
                    "status": "timeout",
                    "message": f"{what} after {time.monotonic() - began:.1f} s. {remedy}",
                }
            if failure := self._listen():
                return failure
        return None

    def _stop_gracefully(self) -> Ending | None:
        """ "Until stopped" keeps what was timed."""
        for rank in range(len(self.orders)):
            self.crew.send(rank, {"stop": True})
        deadline = time.monotonic() + _STOP_GRACE_S
        while not self._all_answered() and time.monotonic() < deadline:
            if failure := self._listen():
                return failure
        return self._outcomes.get(0)

    def _listen(self) -> Ending | None:
        """Takes one message. Returns the case's ending if a rank has failed."""
        received = self.crew.receive(_POLL_S)
        if received is None:
            return None
        rank, message = received
        who = self._name(rank)
        match message["event"]:
            case "exit" if rank not in self._outcomes:
                return {"status": "failed", "message": self._cause_of_death(who, message["returncode"])}
            case "outcome":
                self._outcomes[rank] = message
                if message["status"] != "ok" and len(self.orders) > 1:
                    return self._first_failure(message | {"message": f"{who}: {message['message']}"})
            case "span":
                self._mark(rank, message)
            case "ready" | "progress":
                self.crew.ready += message["event"] == "ready"
                if rank == 0:
                    self.on_message(message)
        return None

    def _name(self, worker: int) -> str:
        rank = self.orders[worker]["rank"]
        return f"Rank {rank['index']}" if rank else "The worker"

    def _first_failure(self, reported: Ending) -> Ending:
        """When a rank dies, the others' complaints about the lost link may arrive before word of it."""
        deadline = time.monotonic() + 0.2
        while time.monotonic() < deadline:
            rank, message = self.crew.receive(_POLL_S) or (0, {"event": None})
            if message["event"] == "outcome":
                self._outcomes[rank] = message
            elif message["event"] == "exit" and rank not in self._outcomes:
                return {
                    "status": "failed",
                    "message": self._cause_of_death(self._name(rank), message["returncode"]),
                }
        return reported

    def _cause_of_death(self, who: str, returncode: int) -> str:
        hint = " If nobody killed it, the system ran out of memory." if returncode == -9 else ""
        return "\n".join([f"{who} {describe_exit(returncode)}.{hint}", *self.last_words()])

    def _mark(self, rank: int, span: Message) -> None:
        if span["edge"] == "start":
            self._span_cpu_s[rank] = span["cpu_s"]
            self.meter.own_pids = {*self.meter.own_pids, span["pid"]}
        else:
            self.cpu_s += span["cpu_s"] - self._span_cpu_s[rank]
        if rank == 0:
            (self.meter.start_span if span["edge"] == "start" else self.meter.end_span)(span["time"])
