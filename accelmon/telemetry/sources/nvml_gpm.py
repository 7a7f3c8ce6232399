"""NVML's GPM counters, from Hopper on: what the SMs, the tensor cores, the memory and the link really did."""

import math
import time
from contextlib import suppress
from typing import Any

import pynvml

from accelmon.telemetry.sources.nvml_calls import is_lasting

_REFRESH_S = 0.1  # a sample may be this old, and two must be further apart
_RETRY_S = 1.0
_MIB = 2**20
_MOST_PERCENT, _MOST_MIB_PER_S = 101, 2**20  # two counters that are read in turn can give a little over 100

# NVML's id of the metric for each key.
_SHARES = {"sm_activity_percent": 2, "tensor_activity_percent": 5, "memory_activity_percent": 10}
TRAFFIC = {"pcie_sent_bytes_per_s": 20, "pcie_received_bytes_per_s": 21}


def has_gpm(handle: Any) -> bool:
    """If the driver fails to say, its samples will tell."""
    try:
        return bool(pynvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
    except pynvml.NVMLError as error:
        return not is_lasting(error.value)
    except AttributeError:  # an older nvidia-ml-py
        return False


def _figure(key: str, metric: Any) -> float | None:
    """NaN fails both comparisons."""
    value: float = math.nan if metric.nvmlReturn else metric.value
    if key in TRAFFIC:
        return round(value * _MIB) if 0 <= value < _MOST_MIB_PER_S else None
    return min(round(value, 2), 100.0) if 0 <= value <= _MOST_PERCENT else None


class Gpm:
    """Of a whole card, or of one of its GPU instances. The figures are means between the last two samples."""

    def __init__(self, handle: Any, instance: int | None = None) -> None:
        self.figures: dict[str, float] = {}  # those that are known
        self.has_tried = False  # it has compared two samples, or failed
        self.since = math.inf  # the earliest moment that they may tell of, by the monotonic clock
        self._handle, self._instance = handle, instance
        self._ids = _SHARES | TRAFFIC if instance is None else _SHARES
        self._buffers: list[Any] = []  # the spare one, then the last sample
        self._asked_at: float | None = None  # for the last sample
        self._due = 0.0
        self._request = request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, len(self._ids)
        self._metrics = dict(zip(self._ids, request.metrics, strict=False))
        for key, metric in self._metrics.items():
            metric.metricId = self._ids[key]

    def update(self, now: float, period_s: float = _REFRESH_S) -> None:
        """The second sample comes as soon as it may, so that a snapshot has its figures."""
        if now <= self._due:
            return
        try:
            self._sample()
            if self._asked_at is not None:
                self.figures, self.since = self._compare(), self._asked_at - _REFRESH_S
                self.has_tried = True
        except pynvml.NVMLError as error:
            is_lasting(error.value)  # raises if the card is lost. A refusal may end, as when a profiler does
            self.figures, self.since, self.has_tried = {}, math.inf, True
            self._asked_at, self._due = None, now + _RETRY_S
            return
        self._due = time.monotonic() + (_REFRESH_S if self._asked_at is None else period_s)
        self._asked_at = now

    def _sample(self) -> None:
        while len(self._buffers) < 2:
            self._buffers.append(pynvml.nvmlGpmSampleAlloc())
        if self._instance is None:
            pynvml.nvmlGpmSampleGet(self._handle, self._buffers[0])
        else:
            pynvml.nvmlGpmMigSampleGet(self._handle, self._instance, self._buffers[0])
        self._buffers.reverse()

    def _compare(self) -> dict[str, float]:
        self._request.sample1, self._request.sample2 = self._buffers
        pynvml.nvmlGpmMetricsGet(self._request)
        figures = {key: _figure(key, metric) for key, metric in self._metrics.items()}
        return {key: figure for key, figure in figures.items() if figure is not None}

    def close(self) -> None:
        while self._buffers:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlGpmSampleFree(self._buffers.pop())
