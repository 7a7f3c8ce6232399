"""This process's hold on each card: a queue of kernels, and the waits for it."""

import ctypes
import os
import time
import warnings
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import torch

from ..driver import load_driver, visible

QUEUE_DEPTH = 1024

backend = ctypes.CDLL(os.environ["ACCELMON_RIG_BACKEND"])
driver, _card_count = load_driver(os.environ)
process = SimpleNamespace(cards=[], started_in=None, sync_debug_mode=0)
contexts = {}  # by CUDA's index


def device_count():
    """CUDA_VISIBLE_DEVICES may change until CUDA starts."""
    if process.started_in is None:
        process.cards = visible(os.environ.get("CUDA_VISIBLE_DEVICES"), _card_count)
        ctypes.c_int.in_dll(backend, "device_count").value = len(process.cards)
    return len(process.cards)


def start():
    if not device_count():
        raise RuntimeError("No CUDA GPUs are available")
    process.started_in = os.getpid()


def cuda_error(text):
    return torch.AcceleratorError(f"CUDA error: {text}")


def card_of(device):
    """NVML's index for CUDA's."""
    torch.cuda.init()
    if not 0 <= device < len(process.cards):
        raise cuda_error("invalid device ordinal")
    return process.cards[device]


def context_of(device=None):
    """Opens it at its first use."""
    device = backend.current_device() if device is None else device
    if device not in contexts:
        contexts[device] = Context(card_of(device))
    return contexts[device]


def _sleep_until(moment):
    while (left := moment - time.time()) > 0:
        time.sleep(left)


class Context:
    def __init__(self, card):
        if not driver.open_context(card):
            raise cuda_error("out of memory")
        self.card = card
        self.done_at = 0.0
        self._queued = deque(maxlen=QUEUE_DEPTH)  # when each of the latest kernels ends
        self._unfinished = {}  # copies to and from pinned memory: when each ends, and what finishes it

    def _require_card(self):
        if driver.is_lost(self.card):
            raise cuda_error("unspecified launch failure")

    @contextmanager
    def launch(self):
        """The block works out a kernel's values, and says in what it is given how long the card takes."""
        self._require_card()
        if len(self._queued) == QUEUE_DEPTH:
            _sleep_until(self._queued[0])
        kernel = SimpleNamespace(seconds=0, memory_s=0)
        driver.begin(self.card)
        try:
            yield kernel
        finally:
            self.done_at = driver.queue(self.card, kernel.seconds, kernel.memory_s)
            self._queued.append(self.done_at)

    def when_waited_for(self, target, finish):
        """Puts off the last kernel's effect. It replaces one on the same target, or they would pile up."""
        due, _ = self._unfinished.get(target, (self.done_at, None))
        self._unfinished[target] = due, finish

    def wait(self, moment=None):
        """For all that is queued, or for what ends by then."""
        self._require_card()
        moment = self.done_at if moment is None else moment
        for target, (due, finish) in list(self._unfinished.items()):
            if due <= moment:
                del self._unfinished[target]
                finish()
        _sleep_until(moment)

    def has_reached(self, moment):
        if moment > time.time():
            return False
        self.wait(moment)
        return True

    def hidden_wait(self):
        """One of those that set_sync_debug_mode tells of."""
        if process.sync_debug_mode == 2:
            raise RuntimeError("called a synchronizing CUDA operation")
        if process.sync_debug_mode == 1:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=2)
        self.wait()
