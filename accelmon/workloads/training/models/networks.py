"""The convolutional networks by name."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from accelmon.workloads.training.models import inception, plain, resnet, ssd
from accelmon.workloads.training.models.blocks import CIFAR_CLASSES, IMAGENET_CLASSES


def _labels(classes: int) -> Callable[[int], Tensor]:
    return lambda batch: torch.randint(classes, (batch,))


_IMAGENET_LABELS, _CIFAR_LABELS = _labels(IMAGENET_CLASSES), _labels(CIFAR_CLASSES)


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    side: int  # of its square input, in pixels
    random_targets: Callable[[int], Tensor] = _IMAGENET_LABELS
    loss: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy

    def random_batch(self, batch: int) -> tuple[Tensor, Tensor]:
        return torch.randn(batch, 3, self.side, self.side), self.random_targets(batch)


NETWORKS = {
    "resnet50": Network(resnet.resnet50, 224),
    "resnet152": Network(resnet.resnet152, 224),
    "inception3": Network(inception.inception3, 299),
    "inception4": Network(inception.inception4, 299),
    "vgg16": Network(plain.vgg16, 224),
    "alexnet": Network(plain.alexnet, 227),
    "ssd300": Network(ssd.Ssd300, 300, ssd.random_targets, ssd.detection_loss),
    "small-cnn": Network(plain.small_cnn, 32, _CIFAR_LABELS),
    "vgg19": Network(plain.vgg19, 32, _CIFAR_LABELS),
    "resnet50v2": Network(resnet.resnet50v2, 32, _CIFAR_LABELS),
}
