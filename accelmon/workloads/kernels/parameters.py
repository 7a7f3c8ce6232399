"""Parameters that several kernel workloads take."""

from accelmon.workloads.bench import Bench, Unsupported
from accelmon.workloads.spec import PRECISIONS, Parameter

GROUP = "Kernels"
PRECISION = Parameter("precision", "the number format", "fp32", choices=PRECISIONS)
MATRIX_SIZE = Parameter("n", "rows and columns of each matrix", 1024, "int", maximum=2**24)


def refuse_tf32(bench: Bench) -> None:
    if bench.params["precision"] == "tf32":
        raise Unsupported("tf32 changes only matrix products, so this would be fp32 by another name.")
