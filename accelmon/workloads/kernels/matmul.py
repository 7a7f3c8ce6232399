"""matmul: the product of two square matrices."""

from accelmon.workloads.kernels import GROUP, MATRIX_SIZE, PRECISION
from accelmon.workloads.spec import Parameter, Preset, Workload

_KERNELS = ("tuned", "naive", "library")

WORKLOAD = Workload(
    id="matmul",
    summary="Arithmetic speed: the product of two n by n matrices",
    run="accelmon.workloads.operations.products:run",
    group=GROUP,
    parameters=(
        MATRIX_SIZE,
        PRECISION,
        Parameter(
            "kernel", "OpenCL kernel, or your own .cl file", "tuned", "path", _KERNELS, backends=("opencl",)
        ),
    ),
    presets={
        "quick": Preset(accelerator_grids=[{"n": [4096]}]),
        "full": Preset([{"n": [1024], "kernel": _KERNELS}, {"n": [2048, 4096, 8192]}], where_it_fits=True),
    },
)
