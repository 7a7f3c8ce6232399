"""Planning, starting and resuming benchmark jobs."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from accelmon.common.errors import AccelmonError, UsageError
from accelmon.jobs.follower import Follower
from accelmon.jobs.planning.check import plan_check
from accelmon.jobs.planning.inventory import Inventory, take_inventory
from accelmon.jobs.planning.plan import Plan, Request, plan_run, user_grids
from accelmon.jobs.planning.selection import backends_needed
from accelmon.jobs.planning.tour import plan_tour
from accelmon.jobs.records import UNFINISHED, Job, ResultStatus, new_job
from accelmon.jobs.running.launch import register, start_runner
from accelmon.jobs.storage.folder import JobFolder
from accelmon.jobs.storage.store import Store
from accelmon.workloads.spec import BACKENDS

_PLANNERS = {"run": plan_run, "tour": plan_tour, "check": plan_check}


def make_plan(request: Request, inventory: Inventory | None = None) -> Plan:
    """An inventory kept from earlier should be given a fresh `sample`, which says what is free."""
    user_grids(request)
    planner, needed = _PLANNERS[request.kind], backends_needed(request.devices)
    if inventory is None and len(needed) < len(BACKENDS):
        with suppress(UsageError):  # raised again below, where it can name every choice
            return planner(request, take_inventory(request.python, needed))
    return planner(request, inventory or take_inventory(request.python))


def _todo(plan: Plan, done: Mapping[int, ResultStatus]) -> list[int]:
    return [index for index in range(len(plan["cases"])) if index not in done]


def _start(job: Job, plan: Plan, done: Mapping[int, ResultStatus], notes: list[str]) -> Follower:
    orders = {"plan": plan, "todo": _todo(plan, done), "earlier": list(done.values()), "notes": notes}
    return start_runner(job, "accelmon.jobs.running.runner", orders)


def start(plan: Plan) -> Follower:
    """Returns once the job has its place in the queue."""
    job = new_job(plan["request"]["kind"], plan["title"], len(plan["cases"]), plan["request"]["name"])
    notes = register(job, plan)
    return _start(job, plan, {}, plan["notes"] + notes)


def _stored_plan(job: Job) -> Plan:
    plan = Store().plan(job["id"]) if job["id"] is not None and job["kind"] in _PLANNERS else None
    if plan is None:
        raise AccelmonError(f"Job {job['id']} is no benchmark that ran here. Start one with `accelmon run`.")
    return cast(Plan, plan)


def request_of(job: Job) -> Request:
    """To run the job again."""
    return Request(**_stored_plan(job)["request"])


def resume(job: Job) -> Follower | None:
    """Runs the cases that have no result, or were cut short. None if there is no such case."""
    plan, store = _stored_plan(job), Store()
    assert job["id"] is not None
    done = {r["case"]: r["status"] for r in store.results(job["id"]) if r["status"] not in UNFINISHED}
    if not _todo(plan, done):
        return None
    if job["host"] != socket.gethostname():
        raise AccelmonError(f"Job {job['id']} ran on {job['host']}. Resume it there: a job is one machine's.")
    inventory = take_inventory(plan["request"]["python"], backends_needed(plan["targets"]))
    for name, target in plan["targets"].items():
        now = inventory.targets.get(name)
        if now is None or now["device"]["name"] != target["device"]["name"]:
            was = f"Job {job['id']} ran on {name} ({target['device']['name']}), which is not here now."
            raise AccelmonError(" ".join([was, *inventory.missing(), "See `accelmon list`."]))
        plan["targets"][name] = now
    plan["pythons"] = inventory.pythons
    store.reopen(job["id"])
    JobFolder(job["uuid"]).prepare()
    return _start({**job, "status": "waiting", "finished": len(done)}, plan, done, [])
