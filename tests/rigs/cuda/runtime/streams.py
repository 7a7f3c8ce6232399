"""torch.cuda's Stream and Event. All of a card's streams are one queue."""

import time

import torch

from .context import context_of, cuda_error


class Stream:
    def __init__(self, device=None, priority=0):
        self.device_index = torch.cuda._get_device_index(device, optional=True)
        self.device = torch.device("cuda", self.device_index)
        self.stream_id = self.cuda_stream = 0

    def __eq__(self, other):
        return isinstance(other, Stream) and self.device == other.device

    def __hash__(self):
        return hash(self.device)

    def synchronize(self):
        context_of(self.device_index).hidden_wait()

    def query(self):
        context = context_of(self.device_index)
        return context.has_reached(context.done_at)

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        event.wait(self)

    def wait_stream(self, stream):
        self.wait_event(stream.record_event())


class Event:
    def __init__(self, enable_timing=False, blocking=False, interprocess=False, external=False):
        self.device = None
        self._timed = enable_timing
        self._at = None

    def record(self, stream=None):
        stream = stream or Stream()
        if self.device not in (None, stream.device):
            raise RuntimeError(
                f"Event device {self.device.index} does not match recording stream's device "
                f"{stream.device_index}."
            )
        self.device = stream.device
        self._at = max(context_of(stream.device_index).done_at, time.time())

    def query(self):
        return self.device is None or context_of(self.device.index).has_reached(self._at)

    def synchronize(self):
        if self.device is not None:
            context_of(self.device.index).wait(self._at)

    def wait(self, stream=None):
        """Between cards it is the host that waits."""
        if (stream or Stream()).device != self.device:
            self.synchronize()

    def elapsed_time(self, end):
        if not (self._timed and end._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if None in (self.device, end.device):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        if self.device != end.device:
            raise cuda_error("invalid resource handle")
        return (end._at - self._at) * 1000
