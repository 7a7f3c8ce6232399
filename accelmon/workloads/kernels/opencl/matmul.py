"""Turns the `kernel` parameter into an OpenCL matmul."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from accelmon.workloads.bench import Bench
from accelmon.workloads.kernels.arrays import Arrays
from accelmon.workloads.kernels.opencl import program
from accelmon.workloads.kernels.opencl.clblast import clblast_multiplier
from accelmon.workloads.kernels.opencl.families import multiplier_of
from accelmon.workloads.kernels.opencl.tuner import best_shape
from accelmon.workloads.kernels.products import Multiplier


def _item_an_element(
    queue: cl.CommandQueue,
    kernel: cl.Kernel,
    group: tuple[int, ...] | None,
    a: Any,
    b: Any,
    c: Any,
    n: int,
    batch: int,
) -> Callable[[], object]:
    return program.launcher(queue, kernel, (n, n, batch), group, np.int32(n), a, b, c)


def choose_multiplier(bench: Bench, arrays: Arrays, work: float) -> tuple[Multiplier, dict[str, Any]]:
    """Also returns the details worth keeping. `work` is what one call is to do."""
    queue, choice = arrays.handle, str(bench.params.get("kernel", "tuned"))
    bench.progress(0, "compiling")
    if choice == "tuned":
        shape, details = best_shape(bench, arrays, work)
        return multiplier_of(arrays, shape), details
    if choice == "library":
        return clblast_multiplier(arrays), {"library": "CLBlast"}
    if choice == "naive":
        kernel = cl.Kernel(program.built_in(arrays, "matmul_naive.cl"), "matmul")
        group = (8, 8, 1) if program.largest_group(queue, kernel) >= 64 else None
        return partial(_item_an_element, queue, kernel, group), {}
    kernel = program.users_kernel(arrays, Path(choice), "matmul")
    return partial(_item_an_element, queue, kernel, program.required_group(queue, kernel)), {}
