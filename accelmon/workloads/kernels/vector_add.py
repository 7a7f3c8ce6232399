"""vector-add: the sum of two vectors, which measures memory bandwidth."""

from collections.abc import Iterator, Sequence
from functools import partial

from accelmon.workloads.bench import Bench, Check, Measurement, Trial, Unsupported
from accelmon.workloads.kernels import GROUP, PRECISION, kernel_parameter
from accelmon.workloads.spec import Finished, Parameter, Preset, Remark, Workload


def _remarks(results: Sequence[Finished]) -> Iterator[Remark]:
    known = [details["max_difference"] for _, _, details in results if "max_difference" in details]
    if known:
        yield f"vector-add: the largest difference from the CPU's sum was {max(known):.3g}.", "plain"


WORKLOAD = Workload(
    id="vector-add",
    summary="Memory bandwidth: the sum of two vectors",
    run=f"{__name__}:run",
    group=GROUP,
    parameters=(
        Parameter("n", "elements in each vector", 2**24, "int"),
        PRECISION,
        Parameter(
            "group", "OpenCL work-group size", "auto", "int", ("auto",), backends=("opencl",), role="tuning"
        ),
        kernel_parameter(("tuned",), or_file=True),
    ),
    small={"n": [2**22]},
    presets={
        "quick": Preset(accelerator_grids=[{"n": [2**26]}]),
        "full": Preset([{"precision": ["fp32", "fp64"], "n": [2**power for power in range(6, 27, 2)]}]),
    },
    details={"max_difference": ("largest difference", "")},
    remarks=_remarks,
)


def run(bench: Bench) -> Measurement:
    import numpy as np

    from accelmon.workloads.operations.base import Pairs, chunks, operations_for

    if bench.params["precision"] == "tf32":
        raise Unsupported("tf32 changes only matrix products, so this would be fp32 by another name.")
    n, ops = int(bench.params["n"]), operations_for(bench)
    bench.need(3 * n * ops.itemsize)
    c, a, b = ops.empty(n), ops.random(n, seed=1), ops.random(n, seed=2)

    def check() -> Check:
        right = a.period.astype(np.float64) + b.period  # the operands repeat together, and so does their sum
        cpus = ops.rounded(right)
        differences = []

        def pairs() -> Pairs:
            for start, count in chunks(n):
                given = ops.read(c, start, count)
                same = np.array_equal(given, cpus[:count])
                differences.append(0 if same else np.abs(given.astype(np.float64) - cpus[:count]).max())
                if start == 0 or not same:  # another exact piece would add nothing
                    yield given, right[:count]

        judged = ops.judge(pairs())
        ops.details["max_difference"] = float(np.max(differences))
        return judged

    call = ops.add(a.data, b.data, c)
    poison, change = partial(ops.poison, c), partial(ops.refill, a, seed=4)
    return ops.time(Trial(call, 3 * n * ops.itemsize, "B/s", check, poison, change_inputs=change))
