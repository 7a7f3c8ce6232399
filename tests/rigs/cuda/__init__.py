"""CUDA on torch's CPU build, for the simulated NVIDIA cards.

Tensors really are on `cuda:N`, but their bytes are in the host's memory. A kernel's values are worked out by
torch's CPU code as it is launched. Its time is then queued on the card, whose clock runs ahead of the host's.

`cards.py` is the test's side. `startup/` puts `runtime/` and `backend.cpp` into each process that imports
torch, and `driver.c` tells the simulated NVML what they do.
"""
