"""vector-add: the sum of two vectors, which measures memory bandwidth."""

from collections.abc import Callable
from functools import partial
from typing import Any

from accelmon.workloads.bench import Bench, Check, Measurement, Trial
from accelmon.workloads.kernels.parameters import GROUP, PRECISION, refuse_tf32
from accelmon.workloads.spec import Parameter, Preset, Workload

WORKLOAD = Workload(
    id="vector-add",
    summary="Memory bandwidth: the sum of two vectors",
    run=f"{__name__}:run",
    group=GROUP,
    parameters=(
        Parameter("n", "elements in each vector", 2**24, "int"),
        PRECISION,
        Parameter("group", "OpenCL work-group size", "auto", "int", ("auto",), backends=("opencl",)),
        Parameter(
            "kernel", "OpenCL kernel, or your own .cl file", "tuned", "path", ("tuned",), backends=("opencl",)
        ),
    ),
    presets={
        "quick": Preset(accelerator_grids=[{"n": [2**26]}]),
        "full": Preset([{"precision": ["fp32", "fp64"], "n": [2**power for power in range(6, 27, 2)]}]),
    },
)


def run(bench: Bench) -> Measurement:
    import numpy as np

    from accelmon.workloads.kernels.arrays import arrays_for, chunks
    from accelmon.workloads.kernels.checking import Pairs, relative_error, verdict

    refuse_tf32(bench)
    n, arrays = int(bench.params["n"]), arrays_for(bench)
    bench.need(3 * n * arrays.itemsize)
    c, a, b = arrays.empty(n), arrays.random(n, seed=1), arrays.random(n, seed=2)
    details: dict[str, Any] = {}

    def check() -> Check:
        right = a.period.astype(np.float64) + b.period  # the operands repeat together, and so does their sum
        cpus = arrays.rounded(right)
        differences = []

        def pairs() -> Pairs:
            for start, count in chunks(n):
                given = arrays.read(c, start, count)
                same = np.array_equal(given, cpus[:count])
                differences.append(0 if same else np.abs(given.astype(np.float64) - cpus[:count]).max())
                yield given, right[:count]

        error = relative_error(pairs())
        details["max_difference"] = float(np.max(differences))
        return verdict(error, arrays.precision)

    call: Callable[[], object]
    if bench.device["backend"] == "opencl":
        from accelmon.workloads.kernels.opencl.vector_add import adder

        call = adder(bench, arrays, a.data, b.data, c)
    elif bench.device["backend"] == "torch":
        import torch

        call = partial(torch.add, a.data, b.data, out=c)
    else:
        call = partial(np.add, a.data, b.data, out=c)
    measurement = bench.time(Trial(call, 3 * n * arrays.itemsize, "B/s", check, partial(arrays.poison, c)))
    measurement.details |= details
    return measurement
