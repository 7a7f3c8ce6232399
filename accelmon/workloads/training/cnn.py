"""The seven models of Lambda's TensorFlow benchmark."""

from accelmon.workloads.spec import Parameter, Params, Preset
from accelmon.workloads.training import MODE, PRECISION, STEPS, WARMUP, training_workload

# The suite's models in its own order, with its batch for one device.
BATCHES = {
    "resnet50": 64,
    "resnet152": 32,
    "inception3": 64,
    "inception4": 16,
    "vgg16": 64,
    "alexnet": 512,
    "ssd300": 32,
}
_DIVISORS = {"standard": 1, "half": 2}


def _with_standard_batch(params: Params) -> Params:
    divisor = _DIVISORS.get(str(params["batch"]))
    return params | {"batch": BATCHES[str(params["model"])] // divisor} if divisor else params


WORKLOAD = training_workload(
    id="cnn",
    summary="Training speed of Lambda's seven image models, in images/s",
    run="accelmon.workloads.training.engine.cnn:run",
    parameters=(
        Parameter("model", "The network", "resnet50", choices=tuple(BATCHES), role="variant"),
        PRECISION,
        MODE,
        Parameter(
            "batch",
            "Images a step on each device: the suite's, half that, or the most that fit",
            "standard",
            "int",
            choices=(*_DIVISORS, "auto"),
        ),
        STEPS,
        WARMUP,
        Parameter("channels_last", "Lay images and filters out as NHWC", False, "bool"),
        Parameter("compile", "Run the model through torch.compile", False, "bool"),
    ),
    small={"batch": [2], "steps": [3], "warmup": [1]},
    presets={
        "quick": Preset(
            grids=({"batch": [2], "steps": [5], "warmup": [1]},),
            accelerator_grids=({"batch": ["half"], "steps": [20], "warmup": [5]},),
        ),
        "full": Preset(
            grids=({"precision": ["fp32", "fp16"], "mode": MODE.choices, "model": tuple(BATCHES)},), repeat=10
        ),
    },
    complete=_with_standard_batch,
    imported_parameters=(Parameter("framework", "What wrote a log of the suite", "", role="implementation"),),
)
