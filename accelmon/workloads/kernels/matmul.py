"""matmul: the product of two square matrices."""

from accelmon.workloads.kernels import GROUP, MATRIX_SIZE, PRECISION, PRODUCT_DETAILS, kernel_parameter
from accelmon.workloads.spec import Preset, Workload

_KERNELS = ("tuned", "naive", "library")

WORKLOAD = Workload(
    id="matmul",
    summary="Arithmetic speed: the product of two n by n matrices",
    run="accelmon.workloads.operations.products:run",
    group=GROUP,
    parameters=(MATRIX_SIZE, PRECISION, kernel_parameter(_KERNELS, or_file=True)),
    presets={
        "quick": Preset(accelerator_grids=[{"n": [4096]}]),
        "full": Preset([{"n": [1024], "kernel": _KERNELS}, {"n": [2048, 4096, 8192]}], where_it_fits=True),
    },
    details=PRODUCT_DETAILS,
)
