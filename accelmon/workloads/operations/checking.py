"""Judges a device's output against float64 on the host."""

import math
from collections.abc import Iterable

import numpy as np

from accelmon.workloads.bench import Check
from accelmon.workloads.operations.base import Host

# Of the largest error over the largest right value. fp32's is tight enough to catch TF32 in its place.
TOLERANCES = {"fp64": 1e-12, "fp32": 5e-5, "tf32": 5e-3, "fp16": 1e-2, "bf16": 3e-2}

Pairs = Iterable[tuple[Host, Host]]  # (what the device gave, what is right), a piece at a time


def judge(pairs: Pairs, precision: str) -> Check:
    """It fails with no figure if the device gave a NaN, as a poisoned value that it never wrote is."""
    worst = scale = 0.0
    for given, right in pairs:
        with np.errstate(invalid="ignore", over="ignore"):
            error = float(np.abs(given - right).max())
        if not math.isfinite(error):
            return {"method": "float64", "passed": False, "relative_error": None}
        worst, scale = max(worst, error), max(scale, float(np.abs(right).max()))
    error = worst / (scale or 1)
    return {"method": "float64", "passed": error <= TOLERANCES[precision], "relative_error": error}


def sample(count: int, most: int) -> list[int]:
    """All the places below `count`, or about `most` of them, with both ends, where faults gather."""
    if count <= max(most, 2):
        return list(range(count))
    return sorted({0, count - 1, *np.random.default_rng(0).integers(count, size=max(most - 2, 0)).tolist()})
