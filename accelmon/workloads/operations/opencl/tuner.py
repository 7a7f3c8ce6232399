"""Picks the fastest shape of tuned matmul that is right on a device, and remembers it."""

import hashlib
import json
import math
import os
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import pyopencl as cl

from accelmon.workloads.bench import CaseFailed, Trial
from accelmon.workloads.operations.base import Operations
from accelmon.workloads.operations.opencl.families import Shape, multiplier_of, shapes_for
from accelmon.workloads.operations.products import Products, seconds_of

# A case that does less work than one product of this size takes the likeliest shape, and starts at once.
_WORTH_TUNING = {"cpu": 1024, "gpu": 4096}

_BUDGET_S = 15  # no more shapes are built after this
_RAGGED_SIZE = 301  # no multiple of any tile, and more than one block
_ROUNDS = 8
_RACE_S = 4


def _cache_file(ops: Operations, shapes: list[Shape]) -> Path:
    device = ops.handle.device
    key = [device.name, device.platform.version, device.driver_version, ops.precision, shapes]
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return ops.bench.cache_folder / f"matmul-{digest[:16]}.json"


def _remember(path: Path, shape: Shape) -> None:
    with suppress(OSError):  # then the next job tunes again
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(shape), encoding="utf-8")
        draft.replace(path)


def _entrants(ops: Operations, shapes: list[Shape]) -> dict[int, Trial]:
    """A trial for each shape, by its place, that builds and is right."""
    bench, ragged = ops.bench, Products(ops, _RAGGED_SIZE)
    racing = Products(ops, 1024 if bench.device["kind"] == "cpu" else 2048)
    entrants: dict[int, Trial] = {}
    started = perf_counter()
    for place, shape in enumerate(shapes):
        if entrants and (bench.stop_requested or perf_counter() - started > _BUDGET_S):
            break
        bench.progress(
            place / (len(shapes) + 1), f"tuning, once for this device: {place + 1} of {len(shapes)}"
        )
        with suppress(CaseFailed, cl.Error):  # a shape may need more registers than the device has
            multiplier = multiplier_of(ops, shape)
            ops.poison(ragged.c)
            ragged.trial(multiplier).call()
            if ragged.check()["passed"]:
                entrants[place] = racing.trial(multiplier)
    return entrants


def tune(ops: Operations, shapes: list[Shape]) -> Shape:
    bench, entrants = ops.bench, _entrants(ops, shapes)
    if not entrants:
        raise CaseFailed("No tuned kernel builds and gives right answers here. Try kernel=naive.")
    bench.progress(len(shapes) / (len(shapes) + 1), "tuning, once for this device: timing them")
    best = dict.fromkeys(entrants, math.inf)
    started = perf_counter()
    for _ in range(_ROUNDS):  # in turns, so that a busy moment does not fall on one alone
        for place, trial in entrants.items():
            best[place] = min(best[place], seconds_of(bench, trial))
        if bench.stop_requested or perf_counter() - started > _RACE_S:
            break
    return shapes[min(best, key=best.__getitem__)]


def best_shape(ops: Operations, work: float) -> Shape:
    shapes, details = shapes_for(ops), ops.details
    path = _cache_file(ops, shapes)
    shape, details["tuning"] = shapes[0], "default"
    try:
        shape, details["tuning"] = shapes[shapes.index(json.loads(path.read_bytes()))], "cached"
    except (OSError, ValueError):
        if work >= 2 * _WORTH_TUNING[ops.bench.device["kind"]] ** 3:
            started = perf_counter()
            shape = tune(ops, shapes)
            details |= {"tuning": "tuned", "tuning_s": perf_counter() - started}
            if not ops.bench.stop_requested:
                _remember(path, shape)
    details["shape"] = " ".join(f"{name.lower()}={value}" for name, value in shape.items())
    return shape
