"""Supplies what torch's CPU build lacks, beneath torch.cuda's own Python wherever that can be kept."""

import ctypes
import os
import warnings
from functools import partial

import torch

from . import allocator, context, copies, hardware, kernels
from .context import backend, context_of, driver, process
from .streams import Event, Stream

# Torch has code of its own for these on any device, which would be chosen before a fallback.
_NOT_LEFT_TO_TORCH = ("convolution", "convolution_backward", "native_layer_norm", "native_group_norm")

_libraries = []  # their kernels go when they do


def _library(namespace):
    _libraries.append(torch.library.Library(namespace, "IMPL", "CUDA"))
    return _libraries[-1]


def _register_kernels():
    _library("_").fallback(kernels.launch)
    aten = _library("aten")
    for name in _NOT_LEFT_TO_TORCH:
        aten.impl(name, partial(kernels.launch, getattr(torch.ops.aten, name).default))
    aten.impl("copy_", copies.copy)
    aten.impl("resize_", partial(kernels.resize, torch.ops.aten.resize_.default))
    if torch.distributed.is_available():
        from . import collectives

        collectives.offer_nccl()
        c10d = _library("c10d")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that they replace torch's
            for name in collectives.OPERATORS:
                c10d.impl(name, partial(collectives.exchange, getattr(torch.ops.c10d, name).default))


def _start():
    context.start()
    torch.cuda.default_generators = tuple(torch.Generator() for _ in process.cards)


def _set_device(device):
    context_of(device)
    backend.set_device(device)


def _exchange_device(device):
    if device < 0:
        return -1
    context.card_of(device)
    before = backend.current_device()
    backend.set_device(device)
    return before


def _properties(device):
    card = context.card_of(device)
    return hardware.properties(card, driver.name(card).decode(errors="replace"), driver.total_bytes(card))


def _spin(cycles):
    with context_of().launch() as kernel:
        kernel.seconds = cycles / hardware.CLOCK_HZ


def install():
    context.device_count()
    ctypes.c_void_p.in_dll(backend, "reserve").value = ctypes.cast(allocator.reserve, ctypes.c_void_p).value
    _register_kernels()
    torch.version.cuda = "13.0"
    vars(torch._C).update(
        _cuda_init=_start,
        _cuda_getDeviceCount=context.device_count,
        _cuda_getDevice=lambda: backend.current_device(),  # dynamo hashes these, and ctypes refuses
        _cuda_setDevice=_set_device,
        _cuda_getArchFlags=lambda: "sm_89",
        _cuda_getCurrentRawStream=lambda device: 0,
        _cuda_synchronize=lambda: context_of().wait(),
        _cuda_sleep=_spin,
        _cuda_emptyCache=allocator.empty_cache,
        _cuda_setMemoryFraction=allocator.set_fraction,
        _cuda_getMemoryFraction=allocator.fractions.__getitem__,
        _cuda_memoryStats=allocator.statistics,
        _cuda_resetPeakMemoryStats=allocator.reset_peaks,
        _cuda_set_sync_debug_mode=partial(setattr, process, "sync_debug_mode"),
        _cuda_get_sync_debug_mode=lambda: process.sync_debug_mode,
    )
    vars(torch.cuda).update(
        _cudart=object(),
        _is_in_bad_fork=lambda: process.started_in not in (None, os.getpid()),
        _exchange_device=_exchange_device,
        _maybe_exchange_device=_exchange_device,
        _get_device_properties=_properties,
        device_count=context.device_count,
        mem_get_info=allocator.mem_get_info,
        is_current_stream_capturing=lambda: False,
        Event=Event,
        Stream=Stream,
        current_stream=lambda device=None: Stream(device),
        default_stream=lambda device=None: Stream(device),
        set_stream=lambda stream: backend.set_device(stream.device_index),
    )
