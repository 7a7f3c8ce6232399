"""Residual networks: version 1 as in tf_cnn_benchmarks, version 2 as in Keras."""

from collections.abc import Callable, Sequence

from torch import nn

from accelmon.workloads.training.models.blocks import (
    CIFAR_CLASSES,
    IMAGENET_CLASSES,
    Residual,
    conv,
    conv_norm,
    pooled_classifier,
    relu,
)

_WIDTHS = (64, 128, 256, 512)
_EXPANSION = 4

_Body = Callable[[int, int, int], nn.Module]  # of input width, output width and stride


def _closing(width_in: int, width: int, kernel: int) -> nn.Module:
    layers = conv_norm(width_in, width, kernel, activate=False)
    # With each block's share at full size, the first gradients of ResNet-152 explode.
    nn.init.constant_(layers.get_parameter("1.weight"), 0.25)
    return layers


def _plain(width_in: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(conv_norm(width_in, width, 3, stride), _closing(width, width, 3))


def _bottleneck(width_in: int, width: int, stride: int) -> nn.Module:
    narrow = width // _EXPANSION
    return nn.Sequential(
        conv_norm(width_in, narrow, 1, stride),
        conv_norm(narrow, narrow, 3),
        _closing(narrow, width, 1),
    )


def _trunk(
    body: _Body, depths: Sequence[int], widths: Sequence[int], strides: Sequence[int]
) -> nn.Sequential:
    layers = nn.Sequential(conv_norm(3, 64, 7, 2), nn.MaxPool2d(3, 2, padding=1))
    width_in = 64
    for depth, width, stride in zip(depths, widths, strides, strict=True):
        projection = conv_norm(width_in, width, 1, stride, activate=False)
        layers.extend([Residual(body(width_in, width, stride), projection), relu()])
        for _ in range(depth - 1):
            layers.extend([Residual(body(width, width, 1), nn.Identity()), relu()])
        width_in = width
    return layers


def _version1(depths: Sequence[int]) -> nn.Module:
    widths = [width * _EXPANSION for width in _WIDTHS]
    trunk = _trunk(_bottleneck, depths, widths, strides=(1, 2, 2, 2))
    return trunk.append(pooled_classifier(widths[-1], IMAGENET_CLASSES))


def resnet50() -> nn.Module:
    return _version1((3, 4, 6, 3))


def resnet152() -> nn.Module:
    return _version1((3, 8, 36, 3))


def resnet34_backbone() -> nn.Module:
    """The first three stages, the third at stride 1."""
    return _trunk(_plain, (3, 4, 6), _WIDTHS[:3], strides=(1, 2, 1))


def _preactivated(width_in: int, narrow: int, stride: int) -> nn.Module:
    width = narrow * _EXPANSION
    activation = nn.Sequential(nn.BatchNorm2d(width_in), relu())
    body = nn.Sequential(
        conv_norm(width_in, narrow, 1),
        conv_norm(narrow, narrow, 3, stride),
        conv(narrow, width, 1, bias=True),
    )
    if width_in != width:
        return activation.append(Residual(body, conv(width_in, width, 1, bias=True)))
    return Residual(activation.append(body), nn.MaxPool2d(1, stride) if stride > 1 else nn.Identity())


def resnet50v2() -> nn.Module:
    layers = nn.Sequential(conv(3, 64, 7, 2, bias=True), nn.MaxPool2d(3, 2, padding=1))
    width = 64
    for depth, narrow, last_stride in zip((3, 4, 6, 3), _WIDTHS, (2, 2, 2, 1), strict=True):
        for stride in [1] * (depth - 1) + [last_stride]:
            layers.append(_preactivated(width, narrow, stride))
            width = narrow * _EXPANSION
    return layers.extend([nn.BatchNorm2d(width), relu(), pooled_classifier(width, CIFAR_CLASSES)])
