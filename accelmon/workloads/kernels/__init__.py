"""Internal. Workloads that time one operation, a file each. What several of them declare is here."""

from accelmon.workloads.spec import PRECISIONS, Parameter

GROUP = "Kernels"
PRECISION = Parameter("precision", "the number format", "fp32", choices=PRECISIONS)
MATRIX_SIZE = Parameter("n", "rows and columns of each matrix", 1024, "int", maximum=2**24)
