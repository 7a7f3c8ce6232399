"""Turns the `kernel` and `group` parameters into an OpenCL vector-add."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from accelmon.workloads.bench import Bench, Unsupported
from accelmon.workloads.kernels.arrays import Arrays
from accelmon.workloads.kernels.opencl import program

_USUAL_GROUP = 256


def adder(bench: Bench, arrays: Arrays, a: Any, b: Any, c: Any) -> Callable[[], object]:
    queue, n, asked = arrays.handle, int(bench.params["n"]), bench.params["group"]
    bench.progress(0, "compiling")
    count: Any
    if bench.params["kernel"] == "tuned":
        width = 16 if program.is_cpu(queue) else 4
        kernel = cl.Kernel(program.built_in(arrays, "vector_add.cl", WIDTH=width), "vector_add")
        items, count = -(-n // width), np.uint64(n)
    elif n < 2**31:
        kernel = program.users_kernel(arrays, Path(str(bench.params["kernel"])), "vector_add")
        items, count = n, np.int32(n)
    else:
        raise Unsupported(f"Your kernel takes n as an int, so it must be under {2**31}.")

    largest, required = program.largest_group(queue, kernel), program.required_group(queue, kernel)
    group = int(asked) if asked != "auto" else required[0] if required else min(_USUAL_GROUP, largest)
    if required and group != required[0]:
        raise Unsupported(f"The kernel's reqd_work_group_size allows only group={required[0]}.")
    if group > largest:
        raise Unsupported(f"The largest work-group for this kernel on this device is group={largest}.")
    return program.launcher(queue, kernel, (items,), (group,), count, a, b, c)
