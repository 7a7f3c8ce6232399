"""Internal. Training workloads. Each module here describes one; the packages below hold their code."""

from accelmon.workloads.spec import PRECISIONS, Parameter

PRECISION = Parameter("precision", "fp16 and bf16 train with fp32 weights", "fp32", choices=PRECISIONS)
MODE = Parameter(
    "mode", "How several devices share the weights", "replicated", choices=("replicated", "parameter-server")
)
WARMUP = Parameter("warmup", "Steps before the timed ones", 10, "int")
STEPS = Parameter("steps", "Timed steps, at least", 100, "int")
