"""Networks that are one chain of layers: VGG, AlexNet and a small one for CIFAR-10."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from accelmon.workloads.training.models.blocks import CIFAR_CLASSES, IMAGENET_CLASSES, conv, relu


def _conv_relu(width_in: int, width: int, kernel: int = 3) -> nn.Module:
    return nn.Sequential(conv(width_in, width, kernel, bias=True), relu())


def _dense_classifier(features: int, classes: int, dropout: bool) -> nn.Sequential:
    layers = nn.Sequential(nn.Flatten())
    for width_in in (features, 4096):
        layers.extend([nn.Linear(width_in, 4096), relu(), *([nn.Dropout()] if dropout else [])])
    return layers.append(nn.Linear(4096, classes))


def _vgg_trunk(depths: Sequence[int]) -> nn.Sequential:
    layers = nn.Sequential()
    for depth, (width_in, width) in zip(depths, pairwise((3, 64, 128, 256, 512, 512)), strict=True):
        layers.append(_conv_relu(width_in, width))
        layers.extend(_conv_relu(width, width) for _ in range(depth - 1))
        layers.append(nn.MaxPool2d(2))
    return layers


def vgg16() -> nn.Module:
    return _vgg_trunk((2, 2, 3, 3, 3)).append(_dense_classifier(512 * 7 * 7, IMAGENET_CLASSES, dropout=True))


def vgg19() -> nn.Module:
    return _vgg_trunk((2, 2, 4, 4, 4)).append(_dense_classifier(512, CIFAR_CLASSES, dropout=False))


def alexnet() -> nn.Module:
    return nn.Sequential(
        conv(3, 64, 11, 4, padded=False, bias=True),
        relu(),
        nn.MaxPool2d(3, 2),
        _conv_relu(64, 192, 5),
        nn.MaxPool2d(3, 2),
        _conv_relu(192, 384),
        _conv_relu(384, 384),
        _conv_relu(384, 256),
        nn.MaxPool2d(3, 2),
        _dense_classifier(256 * 6 * 6, IMAGENET_CLASSES, dropout=True),
    )


def small_cnn() -> nn.Module:
    layers = nn.Sequential()
    # The last pool spans the whole 4x4 map.
    for (width_in, width), pool in zip(pairwise((3, 64, 128, 256, 512)), (2, 2, 2, 4), strict=True):
        layers.extend([_conv_relu(width_in, width), nn.BatchNorm2d(width), nn.MaxPool2d(pool)])
    return layers.extend([nn.Flatten(), nn.Linear(512, CIFAR_CLASSES)])
