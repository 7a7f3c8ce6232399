"""Cases that a device cannot run, or cannot run in any useful time."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from accelmon.common.units import format_clock
from accelmon.workloads.bench import Bench, Unsupported
from accelmon.workloads.torch_precision import DTYPES
from accelmon.workloads.training.engine.trainer import HALF
from accelmon.workloads.training.models.facts import Facts

_SLOW = 4  # times fp32's time
_PATIENCE_S = 60

Probe = Callable[[], tuple[nn.Conv2d | nn.Linear, Tensor]]  # a layer like the model's, and an input for it


def convolution_probe() -> tuple[nn.Conv2d, Tensor]:
    return nn.Conv2d(128, 128, 3, padding=1), torch.randn(1, 128, 14, 14)


def linear_probe() -> tuple[nn.Linear, Tensor]:
    return nn.Linear(256, 768), torch.randn(128, 256)


def require_batch(batch: int, facts: Facts, model: str) -> None:
    if batch < facts.smallest_batch:
        raise Unsupported(
            f"{model} has a batch norm on a 1x1 map, which cannot train on a single value. "
            f"Use a batch of {facts.smallest_batch} or more."
        )


def _seconds_a_multiply_add(probe: Probe, dtype: torch.dtype, backward: bool) -> float:
    """On one thread, so that other work on the machine does not blur it."""
    layer, inputs = probe()
    layer, inputs = layer.to(dtype), inputs.to(dtype).requires_grad_()
    threads, seconds = torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for _ in range(3):
            started = time.perf_counter()
            outputs = layer(inputs)
            if backward:
                outputs.backward(outputs.detach())
            seconds.append(time.perf_counter() - started)
    finally:
        torch.set_num_threads(threads)
    return float(min(seconds) / (outputs.numel() * layer.weight[0].numel()))


def require_speed(bench: Bench, probe: Probe, multiply_adds: float, backward: bool = True) -> str | None:
    """Predicts a case of this many forward multiply-adds on a CPU that emulates its precision.

    Raises Unsupported if it would take too long, and otherwise returns a warning for the result.
    """
    precision = str(bench.params["precision"])
    if bench.handle.type != "cpu" or precision not in HALF:
        return None
    half, single = (_seconds_a_multiply_add(probe, DTYPES[name], backward) for name in (precision, "fp32"))
    if half < _SLOW * single:
        return None
    warning = f"This CPU has no fast {precision}: it is about {half / single:.0f} times slower than fp32."
    predicted_s = half * multiply_adds / torch.get_num_threads()
    if predicted_s > _PATIENCE_S:
        raise Unsupported(
            f"{warning} This case would take about {format_clock(predicted_s)}. "
            "Use fp32, or a smaller batch and fewer steps."
        )
    bench.progress(None, f"no fast {precision} on this CPU", left_s=predicted_s)
    return warning
