"""Square matrix products, one or a batch, on any back end: what matmul, batched-matmul and burn time."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from accelmon.workloads.bench import Bench, Check, Measurement, Trial
from accelmon.workloads.kernels.arrays import PERIOD, Arrays, arrays_for, chunks
from accelmon.workloads.kernels.checking import Pairs, relative_error, sample, verdict
from accelmon.workloads.kernels.rehearsal import rehearse

_CHECK_FLOP = 2**33  # a fraction of a second of float64 on the host
_LARGEST_STAND_IN = 4096  # a batch is rehearsed as one product that does as much work, up to this size


class Multiplier(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, n: int, batch: int) -> Callable[[], object]:
        """The call that makes each matrix of `c` the product of those of `a` and `b`."""


def _numpy_multiplier(a: Any, b: Any, c: Any, n: int, batch: int) -> Callable[[], object]:
    shape = (batch, n, n)
    return partial(np.matmul, a.reshape(shape), b.reshape(shape), out=c.reshape(shape))


def _torch_multiplier(a: Any, b: Any, c: Any, n: int, batch: int) -> Callable[[], object]:
    import torch

    multiply, shape = (torch.mm, (n, n)) if batch == 1 else (torch.bmm, (batch, n, n))
    return partial(multiply, a.view(shape), b.view(shape), out=c.view(shape))


class Products:
    """Random operands, the place for their products, and the check of what is there."""

    def __init__(self, arrays: Arrays, n: int, batch: int = 1) -> None:
        self.arrays, self.n, self.batch = arrays, n, batch
        self.c = arrays.empty(batch * n * n)
        self.a = arrays.random(batch * n * n, seed=1)
        self.b = arrays.random(batch * n * n, seed=2)

    def trial(self, multiplier: Multiplier) -> Trial:
        call = multiplier(self.a.data, self.b.data, self.c, self.n, self.batch)
        work = 2 * self.batch * self.n**3
        return Trial(call, work, "FLOP/s", self.check, partial(self.arrays.poison, self.c))

    def check(self) -> Check:
        matrices = sample(self.batch, min(_CHECK_FLOP // (2 * self.n**3), 256))
        error = relative_error(pair for matrix in matrices for pair in self._pairs(matrix))
        return verdict(error, self.arrays.precision)

    def _pairs(self, matrix: int) -> Pairs:
        """Every row, or where that is too dear a sample and the rows that a checksum finds most amiss."""
        n, first = self.n, matrix * self.n**2
        b = self.b.values(first, n * n).reshape(n, n)
        weights = np.random.default_rng(3).choice([-1.0, 1.0], n)
        weighted_b = b @ weights
        pieces = list(chunks(n, max(PERIOD // n, 1)))
        affordable = _CHECK_FLOP // (2 * n * n * len(pieces))
        for row, count in pieces:
            a = self.a.values(first + row * n, count * n).reshape(count, n)
            c = self.arrays.read(self.c, first + row * n, count * n).reshape(count, n)
            with np.errstate(invalid="ignore", over="ignore"):
                # C·w = A·(B·w) covers every element in n² steps. argmax takes NaN as the largest.
                suspect = int(np.abs(c @ weights - a @ weighted_b).argmax())
            rows = [suspect, *sample(count, affordable)]
            yield c[rows], a[rows] @ b


def prepare(bench: Bench, batch: int, copies: int = 3) -> tuple[Products, Multiplier, dict[str, Any]]:
    """Sees that `copies` batches fit and that a call will end. Also returns the details worth keeping."""
    n, arrays = int(bench.params["n"]), arrays_for(bench)
    bench.need(copies * batch * n * n * arrays.itemsize, host_bytes=8 * (n * n + 8 * PERIOD))
    details: dict[str, Any] = {}
    multiplier: Multiplier = _numpy_multiplier
    if bench.device["backend"] == "torch":
        multiplier = _torch_multiplier
    elif bench.device["backend"] == "opencl":
        from accelmon.workloads.kernels.opencl.matmul import choose_multiplier

        multiplier, details = choose_multiplier(bench, arrays, 2 * batch * n**3)
    as_one = min(round(n * batch ** (1 / 3)), max(n, _LARGEST_STAND_IN))
    rehearse(bench, lambda size: Products(arrays, size).trial(multiplier), as_one, 2 * batch * n**3)
    return Products(arrays, n, batch), multiplier, details


def time_products(bench: Bench, batch: int) -> Measurement:
    products, multiplier, details = prepare(bench, batch)
    measurement = bench.time(products.trial(multiplier))
    measurement.details |= details
    return measurement
