"""From what `-d` says to compute devices."""

from collections.abc import Iterable, Sequence

from accelmon.common.errors import AccelmonError, UsageError, unknown
from accelmon.jobs.planning.inventory import Inventory
from accelmon.jobs.planning.matching import Target
from accelmon.metering.records import ranks_of
from accelmon.metering.rules import holder, is_taken
from accelmon.workloads.spec import BACKENDS, Backend, Workload, backend_of

GROUPS = ("auto", "gpu", "gpus", "all")

_PREFERRED = ("torch", "numpy", "opencl")


def canonical(name: str) -> str:
    family, _, index = name.strip().lower().partition(":")
    family = "cuda" if family == "rocm" else family
    index = index or ("0" if family in ("cuda", "xpu", "opencl") else "")
    return f"{family}:{index}" if index else family


def backends_needed(names: Iterable[str]) -> set[Backend]:
    """So that `-d numpy` does not wait for torch to load."""
    needed = [backend_of(canonical(part)) for name in names for part in ranks_of(name)]
    return set(BACKENDS) if None in needed else {backend for backend in needed if backend}


def _by_preference(targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: _PREFERRED.index(target["device"]["backend"]))


def accelerators(targets: Iterable[Target]) -> list[Target]:
    """Each GPU once, through torch where it can be. Slices of one card are each kept."""
    gpus = _by_preference(target for target in targets if target["device"]["kind"] == "gpu")
    # One that matches no card may be one that torch reaches, and `check` would then load that card twice.
    on_torch = {t["device"]["name"] for t in gpus if t["device"]["backend"] == "torch"}
    gpus = [
        t
        for t in gpus
        if t["monitored"] or t["device"]["backend"] == "torch" or t["device"]["name"] not in on_torch
    ]
    first = {target["physical"]: target["device"]["backend"] for target in reversed(gpus)}
    return [target for target in gpus if target["device"]["backend"] == first[target["physical"]]]


def best_cpu(targets: Iterable[Target]) -> Target | None:
    return next(iter(_by_preference(t for t in targets if t["device"]["kind"] == "cpu")), None)


def free_accelerators(targets: Iterable[Target], inventory: Inventory) -> list[Target]:
    """Those that only wait for a benchmark of ours come last."""
    held = [(holder(target["monitored"], inventory.sample), target) for target in accelerators(targets)]
    return [t for state, t in sorted(held, key=lambda pair: pair[0] == "benchmarking") if not is_taken(state)]


def _group(name: str, usable: list[Target], workload: Workload, inventory: Inventory) -> list[Target]:
    if name == "all":
        return usable
    gpus, cpu = accelerators(usable), best_cpu(usable)
    if not gpus and name != "auto":
        reasons = inventory.unreachable_gpus() or [p["message"] for p in inventory.sample["problems"]]
        lines = [f"There is no accelerator for {workload.id}.", *reasons, "Use -d cpu or -d auto instead."]
        raise AccelmonError(" ".join(lines))
    if name == "gpus":
        return gpus
    fallback = [cpu] if cpu and name == "auto" else gpus
    return (free_accelerators(usable, inventory) or fallback)[:1]


def _named(name: str, inventory: Inventory) -> Target:
    if name in inventory.targets:
        return inventory.targets[name]
    backend = backend_of(name)
    reasons = inventory.missing([backend] if backend else [])
    if backend == "torch" and name != "cpu":
        reasons += inventory.unreachable_gpus()
    if inventory.allocated is not None:
        reasons.append("Only this Slurm allocation's cards are offered.")
    raise UsageError(" ".join([str(unknown("device", name, [*inventory.targets, *GROUPS])), *reasons]))


def _joined(name: str, workload: Workload, inventory: Inventory) -> list[Target]:
    ranks = [_named(canonical(part), inventory) for part in ranks_of(name)]
    usable = inventory.usable_by(workload)
    if any(rank not in usable for rank in ranks):
        choices = ", ".join(target["device"]["id"] for target in usable)
        raise UsageError(f"{workload.id} cannot run on {name}. Choose from: {choices}.")
    if len(ranks) > 1:
        ids = [rank["device"]["id"] for rank in ranks]
        if not workload.several_devices:
            raise UsageError(f"{workload.id} runs on one device at a time. Use -d {','.join(ids)}.")
        if len({i.partition(":")[0] for i in ids}) > 1 or (ids[0] != "cpu" and len(set(ids)) < len(ids)):
            raise UsageError(f"Cannot join {name}. Join different devices of one kind, as in cuda:0+cuda:1.")
    return ranks


def select(names: Sequence[str], workload: Workload, inventory: Inventory) -> list[str]:
    """Device ids, each once. One that spans several devices has them joined by `+`."""
    chosen = []
    for name in names:
        if canonical(name) in GROUPS:
            if why := inventory.why_not(workload):
                raise AccelmonError(why)
            group = _group(canonical(name), inventory.usable_by(workload), workload, inventory)
            chosen += [target["device"]["id"] for target in group]
        else:
            chosen.append("+".join(rank["device"]["id"] for rank in _joined(name, workload, inventory)))
    return list(dict.fromkeys(chosen))
