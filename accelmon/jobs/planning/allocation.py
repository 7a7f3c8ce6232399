"""The cards that a Slurm allocation gives us."""

import os
from collections.abc import Collection

from accelmon.jobs.planning.matching import bare_uuid
from accelmon.telemetry.sample import Device, Sample

_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


def _is_named(card: Device, name: str) -> bool:
    if name.isdecimal():  # Slurm numbers cards as their driver does
        return card["id"].partition(":")[2] == name
    uuids = [card["uuid"], *(part["uuid"] for part in card["slices"] or ())]
    prefix = bare_uuid(name)
    return bool(prefix and any((bare_uuid(uuid) or "").startswith(prefix) for uuid in uuids))


def allocated_cards(sample: Sample, seen_by_torch: Collection[str] = ()) -> set[str] | None:
    """Monitored ids, or None outside Slurm. What torch sees, matched by UUID, outranks Slurm's numbers."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    visible = next((os.environ[variable] for variable in _VARIABLES if os.environ.get(variable)), "")
    if visible and seen_by_torch:
        return set(seen_by_torch)
    names = [name.strip() for name in visible.split(",")]
    return {card["id"] for card in sample["devices"] if any(_is_named(card, name) for name in names)}
