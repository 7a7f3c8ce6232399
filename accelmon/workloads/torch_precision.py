"""Makes torch compute in the precision that a result is labelled with."""

import warnings
from typing import Any

import torch

DTYPES = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}


def use_precision(precision: str) -> None:
    """Allows TF32, which is cuDNN's default, only when asked. The worker calls this before each case."""
    backends: Any = torch.backends
    tf32 = precision == "tf32"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # 2.9 calls these deprecated
        torch.set_float32_matmul_precision("highest")  # the CPU's too, which an earlier case may have lowered
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = tf32
    # Torch 2.9 added these. Reading the flags above, as Inductor does, raises unless the two sets agree.
    if hasattr(backends.cudnn, "conv"):
        for operation in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            operation.fp32_precision = "tf32" if tf32 else "ieee"
