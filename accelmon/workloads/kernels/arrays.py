"""Flat arrays on a device, handled the same way on every back end."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelmon.workloads.bench import Bench

Host = NDArray[Any]

# Inputs repeat one run of random numbers, so gigabytes fill quickly and need no copy on the host to be
# checked against. The length is prime, so no wrong stride or tile lands on the same values.
PERIOD = 1_048_573

_HOST_TYPES = {"fp64": np.float64, "fp16": np.float16}  # the others are held as float32


def chunks(count: int, size: int = PERIOD) -> Iterator[tuple[int, int]]:
    """(start, length) of each piece."""
    return ((start, min(size, count - start)) for start in range(0, count, size))


@dataclass(frozen=True)
class Operand:
    data: Any  # on the device
    period: Host

    def values(self, start: int, count: int) -> Host:
        """What the device was given, in float64."""
        start %= len(self.period)
        head = self.period[start : start + count]
        whole, part = divmod(count - len(head), len(self.period))
        return np.concatenate([head, *[self.period] * whole, self.period[:part]], dtype=np.float64)


class Arrays(ABC):
    def __init__(self, handle: Any, precision: str) -> None:
        self.handle = handle
        self.precision = precision
        self.host_type = _HOST_TYPES.get(precision, np.float32)
        self.itemsize = 2 if precision == "bf16" else np.dtype(self.host_type).itemsize

    @abstractmethod
    def empty(self, count: int) -> Any: ...

    @abstractmethod
    def write(self, data: Any, start: int, values: Host) -> None: ...

    @abstractmethod
    def read(self, data: Any, start: int, count: int) -> Host: ...

    @abstractmethod
    def poison(self, data: Any) -> None:
        """Fills it with NaN."""

    def rounded(self, values: Host) -> Host:
        """To the nearest that this precision holds, ties to even."""
        values = values.astype(self.host_type)
        if self.precision != "bf16":
            return values
        bits = values.view(np.uint32)
        return ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32)

    def random(self, count: int, seed: int) -> Operand:
        """Uniform from -1 to 1."""
        period = self.rounded(np.random.default_rng(seed).uniform(-1, 1, min(count, PERIOD)))
        data = self.empty(count)
        for start, length in chunks(count):
            self.write(data, start, period[:length])
        return Operand(data, period)


class NumpyArrays(Arrays):
    def empty(self, count: int) -> Host:
        return np.empty(count, self.host_type)

    def write(self, data: Host, start: int, values: Host) -> None:
        data[start : start + len(values)] = values

    def read(self, data: Host, start: int, count: int) -> Host:
        return data[start : start + count]

    def poison(self, data: Host) -> None:
        data.fill(np.nan)


def arrays_for(bench: Bench) -> Arrays:
    precision = str(bench.params.get("precision", "fp32"))
    if bench.device["backend"] == "torch":
        from accelmon.workloads.kernels.torch_arrays import TorchArrays

        return TorchArrays(bench.handle, precision)
    if bench.device["backend"] == "opencl":
        from accelmon.workloads.kernels.opencl.arrays import OpenclArrays

        return OpenclArrays(bench.handle, precision)
    return NumpyArrays(None, precision)
