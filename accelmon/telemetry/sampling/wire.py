"""What passes between the sampler process and its parent.

Each line is a Sample in which a device has only its id and what changed since the line before. Most values
stand still, and encoding them ten times a second would cost as much as reading the driver. So it is with
each of a device's processes, and one that has not changed at all is only its PID.
"""

import json
from typing import Any, TypedDict, cast

from accelmon.telemetry.sample import Device, Process, Sample

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, allow_nan=False).encode


class Orders(TypedDict):
    """The sampler's one argument."""

    parent: int
    interval: float
    start_s: float  # how long the first sample may wait for drivers and tools to start
    hurry: bool  # write a sample at once, before there are two readings to take rates from
    thrifty: bool  # see Probe
    batch_s: float  # the samples of this long are sent together
    sources: dict[str, str]  # vendor -> the one source to use
    vendors: list[str]  # those to read; all if empty
    careful: bool  # say what is about to be read
    suspects: list[str]  # the cards or vendors that crashed an earlier sampler
    rest_s: float  # how long to leave the suspects alone


def _by_pid(processes: list[Process] | None) -> dict[int, Any]:
    """Of two with one PID, as in two MIG slices, both ends take the last."""
    return {process["pid"]: process for process in processes or ()}


def _changes(record: Any, before: Any, name: str) -> Any:
    """With the key that names it."""
    if before is None:
        return record
    changes = {key: value for key, value in record.items() if value != before[key]}
    changes[name] = record[name]
    return changes


class Packer:
    def __init__(self) -> None:
        self._sent: dict[str, Any] = {}

    def _changes(self, device: Any) -> Any:
        before, self._sent[device["id"]] = self._sent.get(device["id"]), device
        changes = _changes(device, before, "id")
        if before and changes.get("processes"):
            sent = _by_pid(before["processes"])
            changes["processes"] = [
                each["pid"] if each == (old := sent.get(each["pid"])) else _changes(each, old, "pid")
                for each in changes["processes"]
            ]
        return changes

    def line(self, sample: Sample) -> str:
        devices = [self._changes(device) for device in sample["devices"]]
        return _encode({**sample, "cpu": self._changes(sample["cpu"]), "devices": devices})


class Unpacker:
    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def _whole(self, changes: dict[str, Any]) -> Device:
        known = self._known.setdefault(changes["id"], {})
        if changes.get("processes"):
            had = _by_pid(known.get("processes"))
            changes["processes"] = [
                had[each] if type(each) is int else had.get(each["pid"], {}) | each
                for each in changes["processes"]
            ]
        known.update(changes)
        return cast(Device, known.copy())

    def sample(self, line: bytes) -> Sample | None:
        """None for a line that a crash has cut."""
        try:
            packed = json.loads(line.decode())
        except ValueError:
            return None
        packed["cpu"] = self._whole(packed["cpu"])
        packed["devices"] = [self._whole(changes) for changes in packed["devices"]]
        return cast(Sample, packed)
