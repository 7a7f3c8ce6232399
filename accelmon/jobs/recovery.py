"""Stores the results that a runner could leave only in its job's events."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from accelmon.common.text import counted
from accelmon.jobs.follower import Follower
from accelmon.jobs.records import Job
from accelmon.jobs.storage.database import StoreError
from accelmon.jobs.storage.folder import JobFolder, unsaved_jobs
from accelmon.jobs.storage.rows import Packed, pack
from accelmon.jobs.storage.store import Store
from accelmon.jobs.validation import Invalid, validate_evidence, validate_job, validate_result
from accelmon.metering.records import Evidence, Result


def recover(patient: bool = False) -> dict[str, str]:
    """Returns what is still not in the store, and why."""
    store = Store(patient=patient)
    unsettled = {job["uuid"]: (job, plan) for job, plan in unsaved_jobs()}
    with suppress(StoreError):  # whoever reads next is told
        unsettled = {job["uuid"]: (job, None) for job in store.abandoned_jobs()} | unsettled
    left_out: dict[str, str] = {}
    for job, plan in unsettled.values():
        left_out |= _recover(store, job, plan)
    return left_out


def _recover(store: Store, job: Job, plan: Mapping[str, Any] | None) -> dict[str, str]:
    follower, folder = Follower({**job, "status": "running"}), JobFolder(job["uuid"])
    results: dict[int, Result] = {}  # by case
    evidence: dict[int, Evidence] = {}
    while events := follower.poll():
        for event in events:
            if event["event"] == "unsaved":
                evidence[event["result"]["case"]] = event["evidence"]
                results[event["result"]["case"]] = event["result"]
    if follower.active and (follower.runner or job["status"] != "interrupted"):
        return {}  # its runner will try again
    results |= {result["case"]: result for result in follower.results}
    sound: list[Packed] = []
    left_out = {}
    for case, result in results.items():
        try:
            validate_result(result)
            validate_evidence(known := evidence.get(case, Evidence(timings=[], trace=None)))
            sound.append((result, pack(known)))
        except Invalid as fault:
            left_out[f"case {case} in {folder.events}"] = str(fault)
    ended: Job = {**follower.job, "status": "interrupted" if follower.active else follower.status}
    try:
        validate_job(ended)
        store.settle(ended, plan, sound)
        folder.mark_saved()
    except (StoreError, Invalid) as error:
        if waiting := sum(result["id"] is None for result, _ in sound):
            left_out[f"{counted(waiting, 'result')} in {folder.events}"] = str(error).removesuffix(".")
    return left_out
