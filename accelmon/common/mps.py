"""NVIDIA's Multi-Process Service, through which several programs share one context on a card."""

import os
import sys


def under_mps() -> bool:
    """Programs that start here become its clients."""
    pipes = os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps"
    return sys.platform == "linux" and os.path.exists(f"{pipes}/control")  # noqa: PTH110  (it never raises)
