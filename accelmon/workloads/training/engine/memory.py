"""What training needs of a device's memory, and the largest batch that fits."""

import gc
from collections.abc import Callable
from dataclasses import dataclass

import torch

from accelmon.workloads.bench import Bench, OutOfMemory
from accelmon.workloads.training.models.facts import FP32_BYTES, Facts

_FEATURE_SCALE = {"fp64": 2, "fp16": 0.5, "bf16": 0.5}
_HEADROOM = 1.5  # for passing gradients and the kernels' scratch space, where running out means swapping


@dataclass(frozen=True)
class Appetite:
    fixed_bytes: int
    item_bytes: int  # for each image or sequence in the batch

    def claim(self, bench: Bench, batch: int) -> None:
        """Raises OutOfMemory unless the batch may fit."""
        needed = self.fixed_bytes + self.item_bytes * batch
        bench.need(needed if fails_cleanly(bench.handle) else int(needed * _HEADROOM))


def training_appetite(
    facts: Facts, precision: str, optimizer_copies: int = 0, data_bytes: int = 0
) -> Appetite:
    scale = _FEATURE_SCALE.get(precision, 1)
    weights = facts.parameters * FP32_BYTES * max(scale, 1)
    return Appetite(int(weights * (2 + optimizer_copies)) + data_bytes, int(facts.feature_bytes * scale))


def fails_cleanly(device: torch.device) -> bool:
    """Whether asking too much of it raises an error. The others share the host's memory, which swaps."""
    return device.type in ("cuda", "xpu")


def release_memory(device: torch.device) -> None:
    gc.collect()
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def largest(fits: Callable[[int], bool], smallest: int, limit: int) -> int:
    """By bisection. `smallest` if none fits."""
    while smallest < limit:
        middle = (smallest + limit + 1) // 2
        smallest, limit = (middle, limit) if fits(middle) else (smallest, middle - 1)
    return smallest


def largest_batch(bench: Bench, appetite: Appetite, smallest: int, attempt: Callable[[int], None]) -> int:
    """The estimate bounds it, and where that is safe, real attempts decide."""

    def may_fit(batch: int) -> bool:
        try:
            appetite.claim(bench, batch)
        except OutOfMemory:
            return False
        return True

    def fits(batch: int) -> bool:
        bench.progress(None, f"trying a batch of {batch}")
        release_memory(bench.handle)
        try:
            # Held back for what the real run adds: gradient buckets, and the fragments that tuning leaves.
            _reserve = torch.empty(appetite.fixed_bytes, dtype=torch.uint8, device=bench.handle)
            attempt(batch)
        except RuntimeError:  # libraries say it in many ways; any other fault will recur in the real run
            return False
        return True

    batch = largest(may_fit, smallest, 2**20)
    if fails_cleanly(bench.handle):
        # cuDNN would tune itself anew at every size.
        tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        try:
            batch = largest(fits, smallest, batch)
        finally:
            torch.backends.cudnn.benchmark = tuning
        release_memory(bench.handle)
    return batch
