"""Makes torch compute in the precision that a result is labelled with."""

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
    # Torch 2.9 replaced the flags, and raises if the old ones and the new are mixed.
    if hasattr(backends.cudnn, "conv"):
        for operation in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            operation.fp32_precision = "tf32" if tf32 else "ieee"
    else:
        backends.cuda.matmul.allow_tf32 = tf32
        backends.cudnn.allow_tf32 = tf32
