"""The cases of `accelmon check`."""

from accelmon.common.errors import AccelmonError, UsageError
from accelmon.common.text import counted
from accelmon.jobs.planning.inventory import Inventory
from accelmon.jobs.planning.plan import Conduct, Plan, Request, assemble, find_workload, points
from accelmon.jobs.planning.selection import accelerators, free_accelerators, select
from accelmon.jobs.records import Case
from accelmon.metering.health import NONE_CHECKED
from accelmon.metering.rules import is_taken
from accelmon.telemetry.sample import Problem, new_problem
from accelmon.telemetry.sysfs import PCI_VENDORS, graphics_devices
from accelmon.workloads.spec import Grid

# With finding the devices, the deadline ends it within two minutes.
CONDUCT = Conduct(timeout_s=60.0, deadline_s=100.0, side_by_side=True, keeps_state=True)

# Workload, seconds, and its values on a CPU and on a GPU. vector-add must not fit in any cache.
_STEPS: list[tuple[str, float, Grid, Grid]] = [
    ("matmul", 3, {"n": [1024]}, {"n": [4096]}),
    ("vector-add", 2, {"n": [2**25]}, {"n": [2**26]}),
    ("transfer", 2, {"bytes": [2**26]}, {"bytes": [2**28]}),
    ("burn", 20, {"n": [1024]}, {"n": [4096]}),
]


def _devices(request: Request, inventory: Inventory) -> list[str]:
    matmul = find_workload("matmul")
    if list(request.devices) == ["auto"] and (
        free := free_accelerators(inventory.usable_by(matmul), inventory)
    ):
        return [target["device"]["id"] for target in free]
    devices = select(request.devices, matmul, inventory)
    if not devices:
        raise AccelmonError("There is no device to check. See `accelmon doctor`.")
    if len({inventory.targets[device]["physical"] for device in devices}) < len(devices):
        raise UsageError(
            f"Some of {', '.join(devices)} are one piece of hardware, and all are checked at once. "
            "Name each once, or leave -d out."
        )
    return devices


def _left_out(plan: Plan, inventory: Inventory) -> list[Problem]:
    """So that a pass for some cards, or for the CPU, is not read as one for the machine."""
    sample = inventory.sample
    problems = inventory.faults() if sample["devices"] else list(sample["problems"])
    covered = {t["monitored"] for t in plan["targets"].values()} | {p["device"] for p in problems}
    for card in sample["devices"]:
        if card["id"] in covered or (
            inventory.allocated is not None and card["id"] not in inventory.allocated
        ):
            continue
        held_by = inventory.card_holder(card["id"])
        why = f"is not free ({held_by})" if is_taken(held_by) else "has no usable device in `accelmon list`"
        problems.append(new_problem("left-out", f"{card['id']} {why}, so it was not checked.", card["id"]))
    return problems


def _cards_here(inventory: Inventory) -> int:
    """Those that may be used, whether or not anything can read them."""
    if inventory.allocated is not None:
        return len(inventory.allocated)
    on_bus = sum(len(graphics_devices(vendor)) for vendor in PCI_VENDORS)
    return len(inventory.sample["devices"]) or max(on_bus, len(accelerators(inventory.targets.values())))


def _count_checked(plan: Plan, inventory: Inventory) -> list[Problem]:
    checked = len({t["physical"] for t in plan["targets"].values() if t["device"]["kind"] == "gpu"})
    if checked >= (cards := _cards_here(inventory)):
        return []
    count = f"{checked} of {counted(cards, 'GPU')} checked."
    if checked:
        return [new_problem("part-checked", count)]
    return [new_problem(NONE_CHECKED, " ".join([count, *inventory.unreachable_gpus()]))]


def plan_check(request: Request, inventory: Inventory) -> Plan:
    cases = []
    for name in _devices(request, inventory):
        target = inventory.targets[name]
        for workload_id, seconds, on_cpu, on_gpu in _STEPS:
            workload = find_workload(workload_id)
            if target not in inventory.usable_by(workload):
                continue
            grid = dict(on_gpu if target["device"]["kind"] == "gpu" else on_cpu)
            grid |= {p.name: p.choices for p in workload.parameters if p.name in workload.health.sweeps}
            cases += [
                Case(workload=workload_id, device=name, params=params, repeat=1, min_time_s=seconds)
                for params in points(workload, target["device"]["backend"], [grid], {})
            ]
    plan = assemble(request, "Check", cases, inventory, CONDUCT)
    if {"auto", "gpus", "all"} & set(request.devices):
        plan["left_out"] = _count_checked(plan, inventory) + _left_out(plan, inventory)
    return plan
