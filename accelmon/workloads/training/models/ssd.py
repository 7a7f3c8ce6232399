"""The SSD300 detector on a ResNet-34 backbone, and its loss.

A prediction has a row for each default box: four offsets, then a score for each class. A target has the
four offsets, then the class, where 0 is the background.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from accelmon.workloads.training.models.blocks import conv_norm
from accelmon.workloads.training.models.resnet import resnet34_backbone

CLASSES = 81
BOXES = 8732
_OFFSETS = 4
_NEGATIVES_PER_POSITIVE = 3
_SYNTHETIC_POSITIVES = 32


def _extra(width_in: int, width: int, halve: bool) -> nn.Module:
    narrow = width // 2
    return nn.Sequential(
        conv_norm(width_in, narrow, 1), conv_norm(narrow, width, 3, 2 if halve else 1, padded=halve)
    )


class _Head(nn.Module):
    def __init__(self, width: int, boxes: int) -> None:
        super().__init__()
        self.boxes = boxes
        self.parts = nn.ModuleList(
            conv_norm(width, boxes * values, 3, activate=False) for values in (_OFFSETS, CLASSES)
        )

    def forward(self, features: Tensor) -> Tensor:
        by_box = [part(features).permute(0, 2, 3, 1).unflatten(3, (self.boxes, -1)) for part in self.parts]
        return torch.cat(by_box, dim=-1).flatten(1, 3)


class Ssd300(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                resnet34_backbone(),
                _extra(256, 512, halve=True),
                _extra(512, 512, halve=True),
                _extra(512, 256, halve=True),
                _extra(256, 256, halve=False),
                _extra(256, 256, halve=False),
            ]
        )
        self.heads = nn.ModuleList(map(_Head, (256, 512, 512, 256, 256, 256), (4, 6, 6, 6, 4, 4)))

    def forward(self, features: Tensor) -> Tensor:
        predictions = []
        for stage, head in zip(self.stages, self.heads, strict=True):
            features = stage(features)
            predictions.append(head(features))
        return torch.cat(predictions, dim=1)


def detection_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Huber on the boxes that hold an object; cross-entropy on those and on the worst of the others."""
    offsets, scores = torch.split(predictions.float(), [_OFFSETS, CLASSES], dim=-1)
    classes = targets[..., _OFFSETS].long()
    positive = classes > 0
    positives = positive.sum(1, keepdim=True)
    placing = functional.huber_loss(offsets, targets[..., :_OFFSETS], reduction="none").sum(-1)
    naming = functional.cross_entropy(scores.flatten(0, 1), classes.flatten(), reduction="none").view_as(
        classes
    )
    # Masks, not selections: a selection's size would have to come back from the device at every step.
    places = naming.detach().masked_fill(positive, -1).argsort(dim=1, descending=True).argsort(dim=1)
    counted = positive | (places < _NEGATIVES_PER_POSITIVE * positives)
    return ((placing * positive + naming * counted) / positives.clamp(min=1)).sum(1).mean()


def random_targets(batch: int) -> Tensor:
    classes = torch.zeros(batch, BOXES)
    objects = torch.randint(BOXES, (batch, _SYNTHETIC_POSITIVES))
    classes.scatter_(1, objects, torch.randint(1, CLASSES, objects.shape).float())
    return torch.cat([torch.randn(batch, BOXES, _OFFSETS), classes[..., None]], dim=-1)
