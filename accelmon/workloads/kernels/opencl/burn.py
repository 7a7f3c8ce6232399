"""Compares products on an OpenCL device, without bringing them to the host."""

from typing import Any

import numpy as np
import pyopencl as cl

from accelmon.workloads.kernels.arrays import Arrays
from accelmon.workloads.kernels.burn import Comparison
from accelmon.workloads.kernels.opencl import program


def comparison(arrays: Arrays, product: Any, right: Any, limit: float) -> Comparison:
    queue, count = arrays.handle, product.size // arrays.itemsize
    kernel = cl.Kernel(program.built_in(arrays, "burn.cl"), "compare")
    seen = np.zeros(1, np.int32)
    wrong = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=seen)

    def any_wrong() -> bool:
        cl.enqueue_copy(queue, seen, wrong)
        return bool(seen[0])

    group = min(256, program.largest_group(queue, kernel))
    arguments = np.uint64(count), product, right, np.float32(limit), wrong
    return program.launcher(queue, kernel, (-(-count // 16),), (group,), *arguments), any_wrong
