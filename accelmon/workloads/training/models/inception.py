"""Inception v3 and v4, with no auxiliary head and no scale in their batch norms."""

from typing import NamedTuple

from torch import nn

from accelmon.workloads.training.models.blocks import (
    IMAGENET_CLASSES,
    Branches,
    Kernel,
    conv_norm,
    pooled_classifier,
)


class _Conv(NamedTuple):
    width: int
    kernel: Kernel = 1
    stride: int = 1
    padded: bool = True


class _Fork:
    def __init__(self, *branches: "list[_Layer]") -> None:
        self.branches = branches


_Layer = _Conv | _Fork | nn.Module  # a module keeps the width that it is given

_ROW3, _COLUMN3, _ROW7, _COLUMN7 = (1, 3), (3, 1), (1, 7), (7, 1)
_AVERAGE = nn.AvgPool2d(3, 1, padding=1, count_include_pad=False)
_MAXIMUM = nn.MaxPool2d(3, 1, padding=1)
_HALVING_POOL = nn.MaxPool2d(3, 2)


def _unpadded(width: int) -> _Conv:
    return _Conv(width, 3, padded=False)


def _halving(width: int) -> _Conv:
    return _Conv(width, 3, stride=2, padded=False)


def _row_and_column(width: int) -> _Fork:
    return _Fork([_Conv(width, _ROW3)], [_Conv(width, _COLUMN3)])


def _chain(width: int, layers: list[_Layer]) -> tuple[nn.Sequential, int]:
    """The layers in a row, and the width that comes out of them."""
    chain = nn.Sequential()
    for layer in layers:
        if isinstance(layer, _Conv):
            chain.append(
                conv_norm(width, layer.width, layer.kernel, layer.stride, padded=layer.padded, scale=False)
            )
            width = layer.width
        elif isinstance(layer, _Fork):
            branches, widths = zip(*(_chain(width, branch) for branch in layer.branches), strict=True)
            chain.append(Branches(*branches))
            width = sum(widths)
        else:
            chain.append(layer)
    return chain, width


def _network(layers: list[_Layer], dropout: float = 0) -> nn.Module:
    chain, width = _chain(3, [_halving(32), _unpadded(32), _Conv(64, 3), *layers])
    return chain.append(pooled_classifier(width, IMAGENET_CLASSES, dropout))


def _v3_at_35(pooled: int) -> _Fork:
    return _Fork(
        [_Conv(64)],
        [_Conv(48), _Conv(64, 5)],
        [_Conv(64), _Conv(96, 3), _Conv(96, 3)],
        [_AVERAGE, _Conv(pooled)],
    )


def _v3_at_17(width: int) -> _Fork:
    row, column = _Conv(width, _ROW7), _Conv(width, _COLUMN7)
    return _Fork(
        [_Conv(192)],
        [_Conv(width), row, _Conv(192, _COLUMN7)],
        [_Conv(width), column, row, column, _Conv(192, _ROW7)],
        [_AVERAGE, _Conv(192)],
    )


def _v3_at_8(pool: nn.Module) -> _Fork:
    return _Fork(
        [_Conv(320)],
        [_Conv(384), _row_and_column(384)],
        [_Conv(448), _Conv(384, 3), _row_and_column(384)],
        [pool, _Conv(192)],
    )


def _down_to_8(left: int, right: int, right_end: int) -> _Fork:
    return _Fork(
        [_Conv(192), _halving(left)],
        [_Conv(right), _Conv(right, _ROW7), _Conv(right_end, _COLUMN7), _halving(right_end)],
        [_HALVING_POOL],
    )


def _down_to_17(first: int, second: int, third: int) -> _Fork:
    return _Fork([_halving(384)], [_Conv(first), _Conv(second, 3), _halving(third)], [_HALVING_POOL])


def inception3() -> nn.Module:
    return _network(
        [
            *(_HALVING_POOL, _Conv(80), _unpadded(192), _HALVING_POOL),
            *map(_v3_at_35, (32, 64, 64)),
            _down_to_17(64, 96, 96),
            *map(_v3_at_17, (128, 160, 160, 192)),
            _down_to_8(320, 192, 192),
            *map(_v3_at_8, (_AVERAGE, _MAXIMUM)),
        ]
    )


def inception4() -> nn.Module:
    stem = [
        _Fork([_HALVING_POOL], [_halving(96)]),
        _Fork([_Conv(64), _unpadded(96)], [_Conv(64), _Conv(64, _COLUMN7), _Conv(64, _ROW7), _unpadded(96)]),
        _Fork([_halving(192)], [_HALVING_POOL]),
    ]
    at_35 = _Fork(
        [_AVERAGE, _Conv(96)], [_Conv(96)], [_Conv(64), _Conv(96, 3)], [_Conv(64), _Conv(96, 3), _Conv(96, 3)]
    )
    at_17 = _Fork(
        [_AVERAGE, _Conv(128)],
        [_Conv(384)],
        [_Conv(192), _Conv(224, _ROW7), _Conv(256, _COLUMN7)],
        [_Conv(192), _Conv(192, _ROW7), _Conv(224, _COLUMN7), _Conv(224, _ROW7), _Conv(256, _COLUMN7)],
    )
    at_8 = _Fork(
        [_AVERAGE, _Conv(256)],
        [_Conv(256)],
        [_Conv(384), _row_and_column(256)],
        [_Conv(384), _Conv(448, _ROW3), _Conv(512, _COLUMN3), _row_and_column(256)],
    )
    return _network(
        [
            *stem,
            *[at_35] * 4,
            _down_to_17(192, 224, 256),
            *[at_17] * 7,
            _down_to_8(192, 256, 320),
            *[at_8] * 3,
        ],
        dropout=0.2,
    )
