"""batched-dot: each row of a matrix dotted with itself, the example of torch.utils.benchmark's recipe."""

from accelmon.workloads.bench import Bench, Check, Measurement, Trial, Unsupported
from accelmon.workloads.kernels import GROUP, PRECISION
from accelmon.workloads.spec import Parameter, Pivot, Preset, Workload

_METHODS = ("mul-sum", "bmm")
_SIZES = (1, 64, 1024, 10000)
_LONGEST_FP16_ROW = 150_000  # the squares average a third, and fp16 ends at 65,504
_CHECKED_VALUES = 2**20

WORKLOAD = Workload(
    id="batched-dot",
    summary="Dot products of rows: multiply and sum, against bmm",
    run=f"{__name__}:run",
    group=GROUP,
    backends=("torch",),
    parameters=(
        Parameter("batch", "rows", 1024, "int"),
        Parameter("length", "elements in a row", 1024, "int"),
        Parameter("method", "how it is written", "mul-sum", choices=_METHODS, role="variant"),
        Parameter("threads", "torch's CPU threads", 1, "int", maximum=1024),
        PRECISION,
    ),
    presets={
        "quick": Preset([{"method": _METHODS}], [{"batch": [10000], "length": [10000], "method": _METHODS}]),
        "full": Preset(
            [{"threads": (1, 4, 16, 32), "batch": _SIZES, "length": _SIZES, "method": _METHODS}],
            min_time_s=0.1,
        ),
    },
    table=Pivot(rows=("batch", "length"), columns="method", sections="threads"),
)


def run(bench: Bench) -> Measurement:
    import numpy as np
    import torch

    from accelmon.workloads.operations.base import operations_for, sample

    batch, length, ops = int(bench.params["batch"]), int(bench.params["length"]), operations_for(bench)
    if ops.precision == "fp16" and length > _LONGEST_FP16_ROW:
        raise Unsupported(f"In fp16 the sum of a row of over {_LONGEST_FP16_ROW:,} would overflow.")
    size = batch * length * ops.itemsize
    bench.need(2 * size + 2 * batch * ops.itemsize, host_bytes=16 * length)
    torch.set_num_threads(int(bench.params["threads"]))
    operand = ops.random(batch * length, seed=1)
    x = operand.data.view(batch, length)
    sums = ops.empty(batch)

    def mul_sum() -> None:
        nonlocal sums
        sums = x.mul(x).sum(-1)

    def bmm() -> None:
        nonlocal sums
        sums = torch.bmm(x.reshape(-1, 1, length), x.reshape(-1, length, 1)).flatten(-3)

    def check() -> Check:
        rows = sample(batch, min(_CHECKED_VALUES // length, 1024))
        right = np.array([np.square(operand.values(row * length, length)).sum() for row in rows])
        return ops.judge([(ops.read(sums, 0, batch)[rows], right)])

    def halve() -> None:
        """Other random numbers would give a long row much the same sum."""
        operand.period[:] /= 2
        x.div_(2)

    call = bmm if bench.params["method"] == "bmm" else mul_sum
    return bench.time(Trial(call, size, "B/s", check, lambda: ops.poison(sums), change_inputs=halve))
