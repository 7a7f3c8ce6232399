"""The caching allocator: what it takes from the card it keeps until it is asked. It never fragments.

With ACCELMON_RIG_SPILL_BYTES set, the driver is that of Windows and WSL: it puts up to that much of what
does not fit in the host's memory, with no error, and kernels then read it over the link.
"""

import ctypes
import os

import torch

from . import repeats
from .context import backend, context_of, contexts, driver

_MIB = 2**20
_allocated, _most_allocated, _reserved = (
    (ctypes.c_int64 * 80).in_dll(backend, name) for name in ("allocated", "most_allocated", "reserved")
)
_most_reserved = [0] * 80
_spilled = [0] * 80  # of the reserved bytes
fractions = [1.0] * 80  # of the card's total, that may be reserved


def _pages(size):
    return -(-size // (2 * _MIB)) * 2 * _MIB


def _segment(size):
    return 20 * _MIB if _MIB < size < 10 * _MIB else _pages(size)


def _resize(device, reserved):
    card, on_card = context_of(device).card, _reserved[device] - _spilled[device]
    capped = fractions[device] < 1 and reserved > _reserved[device]
    if capped and reserved > fractions[device] * driver.total_bytes(card):
        return False
    spilled = max(reserved - on_card - driver.free_bytes(card), 0)
    if spilled > int(os.environ.get("ACCELMON_RIG_SPILL_BYTES", 0)):
        return False
    if not driver.take(card, reserved - spilled - on_card):
        return False
    _spilled[device] = spilled
    _reserved[device], _most_reserved[device] = reserved, max(reserved, _most_reserved[device])
    return True


def _release(device):
    context_of(device).wait()  # as cudaFree does
    _resize(device, min(_pages(_allocated[device]), _reserved[device]))


def _in_words(size):
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size > 2**power:
            return f"{size / 2**power:.2f} {unit}"
    return f"{size} bytes"


def _refusal(device, size):
    card, allocated = context_of(device).card, _allocated[device]
    return (
        f"CUDA out of memory. Tried to allocate {_in_words(_segment(size))}. GPU {device} has a total "
        f"capacity of {_in_words(driver.total_bytes(card))} of which {_in_words(driver.free_bytes(card))} is "
        f"free. Including non-PyTorch memory, this process has {_in_words(driver.own_bytes(card))} memory in "
        f"use. Of the allocated memory {_in_words(allocated)} is allocated by PyTorch, and "
        f"{_in_words(_reserved[device] - allocated)} is reserved by PyTorch but unallocated."
    )


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_void_p)
def reserve(device, size, refusal):
    """backend.cpp calls this when the cache is too small. No exception can pass through it."""
    try:
        if _resize(device, _reserved[device] + _segment(size)):
            return True
        _release(device)
        if _resize(device, _reserved[device] + _segment(size)):
            return True
        text = _refusal(device, size)
    except RuntimeError as error:
        text = str(error)
    ctypes.memmove(refusal, text.encode(), len(text))
    return False


def empty_cache():
    repeats.forget()
    for device in contexts:
        if _reserved[device] > _pages(_allocated[device]):
            _release(device)


def spilled_share(device):
    return _spilled[device] and _spilled[device] / _reserved[device]


def set_fraction(fraction, device):
    fractions[device] = fraction


def mem_get_info(device=None):
    card = context_of(torch.cuda._get_device_index(device, optional=True)).card
    return driver.free_bytes(card), driver.total_bytes(card)


def statistics(device):
    return {
        "allocated_bytes": {"all": {"current": _allocated[device], "peak": _most_allocated[device]}},
        "reserved_bytes": {"all": {"current": _reserved[device], "peak": _most_reserved[device]}},
    }


def reset_peaks(device):
    _most_allocated[device], _most_reserved[device] = _allocated[device], _reserved[device]
