"""The shape of the set, and a synthetic one of the same shape."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CLASSES = 10
IMAGE_SHAPE = (3, 32, 32)
TRAINING_IMAGES = 50_000
VALIDATION_IMAGES = 10_000


class Images(NamedTuple):
    pixels: NDArray[np.uint8]  # image, colour, row, column
    labels: NDArray[np.uint8]


class Dataset(NamedTuple):
    training: Images
    validation: Images


def synthetic() -> Dataset:
    """Noise over a faint pattern for each class, so that there is something to learn. The same every time."""
    random = np.random.default_rng(10)
    patterns = random.integers(0, 80, (CLASSES, 3, 8, 8), np.uint8).repeat(4, axis=2).repeat(4, axis=3)

    def images(count: int) -> Images:
        labels = random.integers(0, CLASSES, count, np.uint8)
        pixels = random.integers(0, 128, (count, *IMAGE_SHAPE), np.uint8)
        for label, pattern in enumerate(patterns):
            pixels[labels == label] += pattern
        # With every label right the loss would reach zero, and some CPUs crawl on tiny gradients.
        labels[::10] = random.permutation(labels[::10])
        return Images(pixels, labels)

    return Dataset(images(TRAINING_IMAGES), images(VALIDATION_IMAGES))
