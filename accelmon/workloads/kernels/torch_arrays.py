"""Flat arrays on a torch device."""

import torch

from accelmon.workloads.kernels.arrays import Arrays, Host
from accelmon.workloads.torch_precision import DTYPES


class TorchArrays(Arrays):
    def empty(self, count: int) -> torch.Tensor:
        return torch.empty(count, dtype=DTYPES[self.precision], device=self.handle)

    def write(self, data: torch.Tensor, start: int, values: Host) -> None:
        data[start : start + len(values)].copy_(torch.from_numpy(values).to(data.dtype))

    def read(self, data: torch.Tensor, start: int, count: int) -> Host:
        values = data[start : start + count].cpu()
        return (values.float() if self.precision == "bf16" else values).numpy()

    def poison(self, data: torch.Tensor) -> None:
        data.fill_(torch.nan)
