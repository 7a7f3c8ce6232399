"""Where a job runs and for how long, from its results and, while it is under way, from its events."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypedDict

from accelmon.common.errors import AccelmonError
from accelmon.common.processes import is_stopped
from accelmon.jobs.follower import Follower
from accelmon.jobs.records import ACTIVE, Job, observes
from accelmon.jobs.storage.store import Stint, Store
from accelmon.metering.records import ranks_of


class Overview(TypedDict):
    devices: list[str] | None  # until it has run, those that it asked for
    duration_s: float | None  # the time in which a case of it was running
    waiting_note: str | None


def overview(job: Job, stints: Sequence[Stint], store: Store) -> Overview:
    note = None
    if job["status"] in ACTIVE:
        follower = Follower(job)
        follower.poll()
        note, now = follower.waiting_note, time.time()
        if (
            note
            and (runner := follower.runner)
            and follower.runs_here()
            and is_stopped(runner["pid"], runner["started"])
        ):
            note = f"for its stopped process {runner['pid']} to be continued"  # what it last said is stale
        under_way = [case.began for case in follower.cases.values()]
        stints = [*stints, *(Stint(began["case"]["device"], began["time"], now) for began in under_way)]
    named = [stint.device for stint in stints]
    if job["status"] in ACTIVE and not (named and observes(job)):
        named += _asked_for(job, store)
    # An unpinned command's case says `any` until it ends.
    devices = dict.fromkeys(rank for name in named if name != "any" for rank in ranks_of(name))
    return Overview(devices=list(devices) or None, duration_s=_covered_s(stints) or None, waiting_note=note)


def _asked_for(job: Job, store: Store) -> list[str]:
    with suppress(AccelmonError):
        plan = store.plan(job) or {}
        asked = [plan.get("device")] if observes(job) else plan.get("targets")
        if isinstance(asked, list | dict):
            return [device for device in asked if isinstance(device, str)]
    return []


def _covered_s(stints: Sequence[Stint]) -> float:
    """Cases side by side count once, and the pause before a `resume` not at all."""
    total = reached = 0.0
    for stint in sorted(stints, key=lambda stint: stint.started):
        total += max(0.0, stint.ended - max(stint.started, reached))
        reached = max(reached, stint.ended)
    return total
