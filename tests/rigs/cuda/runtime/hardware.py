"""A small card: what it says of itself, and how long its kernels take, a little short of those peaks."""

import math
import uuid
from types import SimpleNamespace

import torch

from ..driver import uuid_of

CLOCK_HZ = 2.1e9
LINK_BYTES_PER_S = 6e9
_UNITS, _LANES = 8, 128
_MEMORY_CLOCK_HZ, _BUS_BITS = 8e9, 64
_FLOP_PER_S = 0.8 * 2 * _UNITS * _LANES * CLOCK_HZ
_BYTES_PER_S = 0.8 * 2 * _MEMORY_CLOCK_HZ * _BUS_BITS / 8
_SPEED_UPS = {"tf32": 2, torch.float16: 4, torch.bfloat16: 4, torch.float64: 0.5}
_SHORTEST_S = 5e-6

# Where the left operand is among the arguments.
PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "_addmm_activation": 1}
CONVOLUTIONS = ("convolution", "convolution_backward")


class _Uuid(uuid.UUID):
    @property
    def bytes(self):
        return list(super().bytes)


def properties(index, name, total_bytes):
    return SimpleNamespace(
        name=name,
        major=8,
        minor=9,
        total_memory=total_bytes,
        multi_processor_count=_UNITS,
        max_threads_per_multi_processor=1536,
        regs_per_multiprocessor=65536,
        warp_size=32,
        uuid=_Uuid(uuid_of(index)),
        pci_domain_id=0,
        pci_bus_id=0x10 + index,
        pci_device_id=0,
        is_integrated=0,
        clock_rate=int(CLOCK_HZ / 1e3),
        memory_clock_rate=int(_MEMORY_CLOCK_HZ / 1e3),
        memory_bus_width=_BUS_BITS,
        L2_cache_size=4 * 2**20,
    )


def _flop(name, arguments, outputs):
    if name in PRODUCTS:
        return 2 * outputs[0].numel() * arguments[PRODUCTS[name]].shape[-1]
    if name == "convolution":
        return 2 * outputs[0].numel() * math.prod(arguments[1].shape[1:])
    if name == "convolution_backward":
        return 4 * arguments[0].numel() * math.prod(arguments[2].shape[1:])
    if name.startswith("_fft"):
        return 5 * arguments[0].numel() * math.log2(max(arguments[0].numel(), 1))
    return 0


def memory_seconds(size):
    return size / _BYTES_PER_S


def spill_seconds(memory_s, share):
    """What a kernel takes besides, when that share of its bytes is in the host's memory."""
    return share * memory_s * _BYTES_PER_S / LINK_BYTES_PER_S


def kernel_seconds(name, arguments, inputs, outputs, tf32):
    """In all, and of that with its memory busy."""
    moving = memory_seconds(
        sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in inputs + outputs)
    )
    computing = _flop(name, arguments, outputs) / _FLOP_PER_S
    if computing:
        computing /= _SPEED_UPS.get("tf32" if tf32 else inputs[0].dtype, 1)
    return _SHORTEST_S + max(moving, computing), moving
