"""How much memory an Intel card has. Mainline kernels tell this only through the render node."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

from accelmon.telemetry.sysfs import link_target, render_nodes

# From the kernel's i915_drm.h and xe_drm.h. Each query is made twice: for the answer's size, then for it.
_I915_QUERY, _I915_REGIONS = 0xC0106479, 4
_XE_QUERY, _XE_REGIONS = 0xC0286440, 1
_REGION = struct.Struct("H6xQ72x")  # its class and its size, alike under both drivers
_ON_THE_CARD = 1


def memory_size(card: Path) -> int | None:
    """Wakes the card."""
    ask = _ask_xe if link_target(card / "driver") == "xe" else _ask_i915
    for node in render_nodes(card):
        with suppress(OSError, struct.error), node.open("rb", buffering=0) as file:
            regions = _REGION.iter_unpack(ask(file.fileno()))
            return sum(size for kind, size in regions if kind == _ON_THE_CARD) or None
    return None


def _ioctl(descriptor: int, request: int, argument: bytearray) -> None:
    if sys.platform == "linux":
        import fcntl

        fcntl.ioctl(descriptor, request, argument)


def _ask_i915(descriptor: int) -> bytes:
    item = ctypes.create_string_buffer(struct.pack("QiIQ", _I915_REGIONS, 0, 0, 0))
    query = bytearray(struct.pack("IIQ", 1, 0, ctypes.addressof(item)))
    _ioctl(descriptor, _I915_QUERY, query)
    (size,) = struct.unpack_from("i", item, 8)
    if size < 0:
        raise OSError(-size, os.strerror(-size))
    answer = ctypes.create_string_buffer(size)
    struct.pack_into("Q", item, 16, ctypes.addressof(answer))
    _ioctl(descriptor, _I915_QUERY, query)
    return answer.raw[16:]


def _ask_xe(descriptor: int) -> bytes:
    query = bytearray(struct.pack("QIIQ16x", 0, _XE_REGIONS, 0, 0))
    _ioctl(descriptor, _XE_QUERY, query)
    answer = ctypes.create_string_buffer(struct.unpack_from("I", query, 12)[0])
    struct.pack_into("Q", query, 16, ctypes.addressof(answer))
    _ioctl(descriptor, _XE_QUERY, query)
    return answer.raw[8:]
