"""Picks the fastest shape of tuned matmul that is right on a device, and remembers it."""

import hashlib
import json
import math
import os
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import pyopencl as cl

from accelmon.workloads.bench import Bench, CaseFailed, Trial
from accelmon.workloads.kernels.arrays import Arrays
from accelmon.workloads.kernels.opencl.families import Shape, multiplier_of, shapes_for
from accelmon.workloads.kernels.products import Products
from accelmon.workloads.kernels.rehearsal import seconds_of

# A case that does less work than one product of this size takes the likeliest shape, and starts at once.
_WORTH_TUNING = {"cpu": 1024, "gpu": 4096}

_BUDGET_S = 15  # no more shapes are built after this
_RAGGED_SIZE = 301  # no multiple of any tile, and more than one block
_ROUNDS = 8
_RACE_S = 4


def _cache_file(bench: Bench, arrays: Arrays, shapes: list[Shape]) -> Path:
    device = arrays.handle.device
    key = [device.name, device.platform.version, device.driver_version, arrays.precision, shapes]
    return bench.cache_folder / f"matmul-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"


def _remember(path: Path, shape: Shape) -> None:
    with suppress(OSError):  # then the next job tunes again
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(shape), encoding="utf-8")
        draft.replace(path)


def _entrants(bench: Bench, arrays: Arrays, shapes: list[Shape]) -> dict[int, Trial]:
    """A trial for each shape, by its place, that builds and is right."""
    ragged = Products(arrays, _RAGGED_SIZE)
    racing = Products(arrays, 1024 if bench.device["kind"] == "cpu" else 2048)
    entrants: dict[int, Trial] = {}
    started = perf_counter()
    for place, shape in enumerate(shapes):
        if entrants and (bench.stop_requested or perf_counter() - started > _BUDGET_S):
            break
        bench.progress(
            place / (len(shapes) + 1), f"tuning, once for this device: {place + 1} of {len(shapes)}"
        )
        with suppress(CaseFailed, cl.Error):  # a shape may need more registers than the device has
            multiplier = multiplier_of(arrays, shape)
            arrays.poison(ragged.c)
            ragged.trial(multiplier).call()
            if ragged.check()["passed"]:
                entrants[place] = racing.trial(multiplier)
    return entrants


def tune(bench: Bench, arrays: Arrays, shapes: list[Shape]) -> Shape:
    entrants = _entrants(bench, arrays, shapes)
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


def best_shape(bench: Bench, arrays: Arrays, work: float) -> tuple[Shape, dict[str, Any]]:
    """Also returns the details worth keeping."""
    shapes = shapes_for(arrays)
    path = _cache_file(bench, arrays, shapes)
    shape, details = shapes[0], dict[str, Any](tuning="default")
    try:
        shape = shapes[shapes.index(json.loads(path.read_bytes()))]
        details["tuning"] = "cached"
    except (OSError, ValueError):
        if work >= 2 * _WORTH_TUNING[bench.device["kind"]] ** 3:
            started = perf_counter()
            shape = tune(bench, arrays, shapes)
            details = {"tuning": "tuned", "tuning_s": perf_counter() - started}
            if not bench.stop_requested:
                _remember(path, shape)
    return shape, {**details, "shape": " ".join(f"{name.lower()}={value}" for name, value in shape.items())}
