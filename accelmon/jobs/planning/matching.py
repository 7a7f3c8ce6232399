"""Which monitored device is this compute device, and who holds it?"""

import getpass
import re
from collections.abc import Sequence
from typing import Literal, TypedDict

from accelmon.telemetry.sample import Device, Process, Sample
from accelmon.workloads.bench import ComputeDevice

Holder = Literal["free", "benchmarking", "yours", "someone else's", "in use", "unknown"]

_BUSY_PERCENT = 80
_EMPTY_BYTES = 2**26  # less than any context. An empty card reads as busy while its driver starts.


class Target(TypedDict):
    device: ComputeDevice
    monitored: str | None
    why_unmonitored: str | None
    physical: str  # the same for every way of reaching one piece of hardware


def vendor_of(device: Device) -> str:
    return device["id"].partition(":")[0]


def bare_uuid(uuid: str | None) -> str | None:
    digits = re.sub(r"^(gpu-|mig-|0x)|-", "", (uuid or "").lower())
    return digits if digits.strip("0") else None


def _address(pci: str | None) -> tuple[int, ...] | None:
    """Domain, bus and device. Tools pad these differently, and AMD puts a partition in the function."""
    found = re.fullmatch(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)(?:\.\w+)?", (pci or "").lower())
    return tuple(int(part or "0", 16) for part in found.groups()) if found else None


def _find(device: ComputeDevice, listed: Sequence[ComputeDevice], cards: Sequence[Device]) -> Device | None:
    uuid, address = bare_uuid(device["uuid"]), _address(device["pci"])
    for card in cards:
        names = [card["uuid"], *(part["uuid"] for part in card["slices"] or ())]
        if uuid and uuid in map(bare_uuid, names):
            return card
    for card in cards:
        if address and address == _address(card["pci"]):
            return card
    alike = [d for d in listed if (d["vendor"], d["backend"]) == (device["vendor"], device["backend"])]
    only = [card for card in cards if vendor_of(card) == device["vendor"]]
    if len(alike) == len(only) == 1 and not (address and only[0]["pci"]):
        return only[0]
    return None


def match(device: ComputeDevice, listed: Sequence[ComputeDevice], sample: Sample) -> Target:
    """By UUID or PCI address, or when each side has just one of that vendor. Never by index."""
    if device["kind"] == "cpu":
        return Target(device=device, monitored="cpu", why_unmonitored=None, physical="cpu")
    if card := _find(device, listed, sample["devices"]):
        physical = _address(card["pci"]) or card["uuid"] or card["id"]
        return Target(device=device, monitored=card["id"], why_unmonitored=None, physical=str(physical))
    why = (
        f"{device['id']} matches no monitored device by UUID or PCI address, so its load and energy are "
        "unknown. See `accelmon doctor`."
    )
    physical = _address(device["pci"]) or bare_uuid(device["uuid"]) or device["id"]
    return Target(device=device, monitored=None, why_unmonitored=why, physical=str(physical))


def is_worker(process: Process) -> bool:
    return "accelmon.worker." in (process["command"] or "")


def _is_mine(process: Process) -> bool:
    try:
        return (process["user"] or "").rpartition("\\")[2] == getpass.getuser()
    except (KeyError, OSError):  # our own user has no name
        return False


def holder(monitored: str | None, sample: Sample) -> Holder:
    """A device is free when no compute process holds it. `benchmarking` is a job of ours, taking its turn."""
    if monitored == "cpu":
        return "free"
    card = next((card for card in sample["devices"] if card["id"] == monitored), None)
    if card is None or card["status"] in ("stale", "lost"):
        return "unknown"
    processes = [process for process in card["processes"] or () if process["kind"] != "graphics"]
    if not processes:
        # In a container the list may be empty while the card is hard at work.
        used = card["memory_used_bytes"]
        if (card["utilization_percent"] or 0) >= _BUSY_PERCENT and (used is None or used > _EMPTY_BYTES):
            return "in use"
        return "unknown" if card["processes"] is None and card["status"] == "ok" else "free"
    if all(map(_is_mine, processes)):
        return "benchmarking" if all(map(is_worker, processes)) else "yours"
    return "someone else's" if any(p["user"] and not _is_mine(p) for p in processes) else "in use"


def is_taken(held_by: Holder) -> bool:
    """Would a benchmark have to share it?"""
    return held_by in ("yours", "someone else's", "in use")
