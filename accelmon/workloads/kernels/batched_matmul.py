"""batched-matmul: many matrix products in one call."""

from accelmon.workloads.kernels import GROUP, MATRIX_SIZE, PRECISION, PRODUCT_DETAILS, kernel_parameter
from accelmon.workloads.spec import Parameter, Preset, Workload

WORKLOAD = Workload(
    id="batched-matmul",
    summary="Arithmetic speed on many matrices at once",
    run="accelmon.workloads.operations.products:run",
    group=GROUP,
    parameters=(
        Parameter("batch", "how many products", 64, "int", maximum=2**30),
        MATRIX_SIZE,
        PRECISION,
        kernel_parameter(("tuned", "naive", "library")),
    ),
    small={"batch": [8], "n": [256]},
    presets={
        "quick": Preset([{"batch": [64], "n": [256]}], [{"batch": [64], "n": [1024]}]),
        "full": Preset([{"batch": [1024], "n": [1024]}]),
    },
    details=PRODUCT_DETAILS,
)
