"""What training needs of a device's memory, and the largest batch that fits."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch

from accelmon.workloads.bench import Bench, OutOfMemory
from accelmon.workloads.training.models.facts import FP32_BYTES, Facts

_FEATURE_SCALE = {"fp64": 2, "fp16": 0.5, "bf16": 0.5}
_HEADROOM = 1.5  # for passing gradients and the kernels' scratch space, where running out means swapping
_MIB = 2**20
_MPS_USUAL_FRACTION = 1.7  # torch's own limit, which is more than all of a Mac's memory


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
    """Whether `capped` can make asking for more than is free an error. On the others it means swapping."""
    return device.type in ("cuda", "xpu") and hasattr(
        getattr(torch, device.type), "set_per_process_memory_fraction"
    )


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


def _is_granted(ask: Callable[[int], None], amount: int) -> bool:
    try:
        ask(amount)
    except OutOfMemory:
        return False
    return True


def _free_fraction(bench: Bench) -> float:
    """Of the device's memory, what torch holds and what `need` would grant, which counts a shared host's."""
    module = getattr(torch, bench.handle.type)
    total = int(module.get_device_properties(bench.handle).total_memory)
    room = _MIB * largest(lambda count: _is_granted(bench.need, count * _MIB), 1, total // _MIB)
    return (int(module.memory_reserved(bench.handle)) + room) / total


@contextmanager
def capped(bench: Bench) -> Iterator[None]:
    """Holds torch to the memory that is free now, until the case ends.

    Windows and WSL would put the excess in the host's memory, and an integrated GPU would make the host swap.
    """
    device = bench.handle
    if fails_cleanly(device):
        module = getattr(torch, device.type)
        limit = partial(module.set_per_process_memory_fraction, device=device)
        usual = getattr(module, "get_per_process_memory_fraction", lambda _: 1.0)(device)
        limit(min(usual, _free_fraction(bench)))
    elif device.type == "mps" and "PYTORCH_MPS_HIGH_WATERMARK_RATIO" not in os.environ:
        # Only to what macOS recommends: MPS takes memory a GiB at a time, so a closer cap would refuse much.
        limit, usual = partial(torch.mps.set_per_process_memory_fraction), _MPS_USUAL_FRACTION
        limit(1.0)
    else:
        yield
        return
    try:
        yield
    finally:
        limit(usual)


def largest_batch(bench: Bench, appetite: Appetite, smallest: int, attempt: Callable[[int], None]) -> int:
    """The estimate bounds it, and where that is safe, real attempts decide. Call it inside `capped`."""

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

    batch = largest(partial(_is_granted, partial(appetite.claim, bench)), smallest, 2**20)
    if fails_cleanly(bench.handle):
        # cuDNN would tune itself anew at every size.
        tuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
        try:
            batch = largest(fits, smallest, batch)
        finally:
            torch.backends.cudnn.benchmark = tuning
        release_memory(bench.handle)
    return batch
