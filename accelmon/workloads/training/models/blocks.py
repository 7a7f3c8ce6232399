"""What the convolutional networks are built from."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

IMAGENET_CLASSES = 1001  # tf_cnn_benchmarks adds a background class
CIFAR_CLASSES = 10

Kernel = int | tuple[int, int]


def conv(
    width_in: int, width: int, kernel: Kernel, stride: int = 1, *, padded: bool = True, bias: bool = False
) -> nn.Conv2d:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (rows // 2, columns // 2) if padded else (0, 0)
    layer = nn.Conv2d(width_in, width, (rows, columns), stride, padding, bias=bias)
    # Under torch's default, the signal fades away in a deep network with no batch norm.
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    return layer


def conv_norm(
    width_in: int,
    width: int,
    kernel: Kernel,
    stride: int = 1,
    *,
    padded: bool = True,
    scale: bool = True,
    activate: bool = True,
) -> nn.Sequential:
    norm = nn.BatchNorm2d(width)
    norm.weight.requires_grad_(scale)  # frozen at one, since cuDNN's kernel needs it to exist
    layers = nn.Sequential(conv(width_in, width, kernel, stride, padded=padded), norm)
    return layers.append(relu()) if activate else layers


def relu() -> nn.ReLU:
    return nn.ReLU(inplace=True)


def pooled_classifier(width: int, classes: int, dropout: float = 0) -> nn.Sequential:
    dropped = [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), *dropped, nn.Linear(width, classes))


class Branches(nn.Module):
    """Gives the same input to each branch, and joins their channels."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches], dim=1)


class Residual(nn.Module):
    def __init__(self, body: Callable[[Tensor], Tensor], shortcut: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features) + self.shortcut(features)
