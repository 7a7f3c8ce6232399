"""Samples of any moment, and ways to put them in the history."""

import math

from accelmon.common.machine import host_name
from accelmon.history.keeper import Writer
from accelmon.history.reading import read_columns
from accelmon.telemetry.sample import SCHEMA, new_device, new_process

NOON = 1_800_014_400  # UTC
HOUR, DAY, GIB = 3600, 86400, 2**30


def card(index=0, load=50, **known):
    usual = {"uuid": f"GPU-{index}", "name": "Card", "power_w": 100, "processes": []}
    return new_device(f"nvidia:{index}", "nvml", utilization_percent=load, **usual | known)


def process(pid=1, user="ada", load=None, memory=GIB, **known):
    known = {"command": f"job{pid}", "started": 7.5, "kind": "compute"} | known
    return new_process(pid, user=user, utilization_percent=load, memory_bytes=memory, **known)


def sample(time, *cards, monotonic_s=None):
    monotonic_s = time if monotonic_s is None else monotonic_s
    return {
        "schema": SCHEMA,
        "time": time,
        "monotonic_s": monotonic_s,
        "host": host_name(),
        "cpu": None,
        "devices": list(cards),
        "problems": [],
    }


def samples(start, seconds, cards=lambda second: [card()], step_s=1):
    """`cards` is given the seconds since the start. Both ends are included."""
    return [sample(start + n * step_s, *cards(n * step_s)) for n in range(round(seconds / step_s) + 1)]


def record(start, seconds, cards=lambda second: [card()], step_s=1):
    Writer(gives_way=False).write(samples(start, seconds, cards, step_s))


def columns(start, step_s, count, key="utilization_percent", device="GPU-0"):
    return read_columns(key, step_s, int(start // step_s), count, math.inf).get(device, [None] * count)
