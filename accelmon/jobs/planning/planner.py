"""From a request of any kind to its plan."""

from contextlib import suppress
from typing import Any, cast

from accelmon.common.errors import UsageError
from accelmon.jobs.planning.check import CONDUCT, plan_check
from accelmon.jobs.planning.inventory import Inventory, take_inventory
from accelmon.jobs.planning.plan import Plan, Request, default_conduct, plan_run, user_grids
from accelmon.jobs.planning.selection import backends_needed
from accelmon.jobs.planning.tour import plan_tour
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


def completed_plan(stored: dict[str, Any]) -> Plan:
    """A plan of any release. In 0.1.0 the job's kind stood for these fields."""
    request = stored["request"]
    conduct = CONDUCT if request["kind"] == "check" else default_conduct(request["timeout_s"])
    return cast(Plan, {**conduct, **stored})
