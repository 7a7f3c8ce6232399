"""A GPT-style decoder with random weights."""

from accelmon.workloads.spec import Parameter, Preset
from accelmon.workloads.training import MODE, PRECISION, STEPS, WARMUP, training_workload

_PHASES = ("train", "decode")

WORKLOAD = training_workload(
    id="transformer",
    summary="Training and decoding speed of a GPT-style model, in tokens/s",
    run="accelmon.workloads.training.engine.transformer:run",
    parameters=(
        Parameter(
            "size", "From small up, GPT-2's sizes", "small", choices=("tiny", "small", "medium", "large")
        ),
        Parameter(
            "phase", "Train, or generate with a key-value cache", "train", choices=_PHASES, role="variant"
        ),
        PRECISION,
        Parameter("batch", "Sequences a step on each device", 4, "int"),
        Parameter("length", "Tokens in a sequence", 1024, "int", minimum=2, maximum=2**20),
        MODE,
        STEPS,
        WARMUP,
    ),
    small={"size": ["tiny"], "length": [32], "steps": [3], "warmup": [1]},
    presets={
        "quick": Preset(
            grids=({"size": ["tiny"], "phase": _PHASES, "length": [128], "steps": [5], "warmup": [2]},),
            accelerator_grids=({"phase": _PHASES, "length": [256], "steps": [20], "warmup": [5]},),
        ),
        "full": Preset(grids=({"phase": _PHASES, "precision": ["fp32", "bf16"]},)),
    },
)
