"""One batch file's bytes as images. A ValueError holds a phrase that says what is wrong."""

import io
import math
import pickle
import pickletools
from typing import Any

import numpy as np

from accelmon.workloads.training.cifar.dataset import CLASSES, IMAGE_SHAPE, Images

_IMAGE_BYTES = math.prod(IMAGE_SHAPE)
_ARRAY_NAMES = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


def from_binary(raw: bytes) -> Images:
    """Each record is a label and then the pixels."""
    if not raw or len(raw) % (1 + _IMAGE_BYTES):
        raise ValueError(f"its {len(raw):,} bytes are not a whole number of images")
    records = np.frombuffer(raw, np.uint8).reshape(-1, 1 + _IMAGE_BYTES)
    if records[:, 0].max() >= CLASSES:
        raise ValueError(f"it has a label above {CLASSES - 1}")
    return Images(records[:, 1:].reshape(-1, *IMAGE_SHAPE), records[:, 0])


class _Recorded:
    """Stands in for each of NumPy's constructors, and only keeps what it was given."""

    given: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.given = arguments

    def __setstate__(self, state: Any) -> None:
        self.given = tuple(state)


def _latin1(text: str, _encoding: str) -> bytes:
    return text.encode("latin-1")


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing that a pickle names, so none of its code can run."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_NAMES:
            return _Recorded
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in an old protocol
            return _latin1
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was not done")


def from_pickle(raw: bytes) -> Images:
    try:
        # A damaged index would have the unpickler allocate a table that long.
        for opcode, index, _ in pickletools.genops(raw):
            if opcode.name.endswith("PUT") and int(index or 0) > len(raw):
                raise ValueError("it is damaged")
        batch = _InertUnpickler(io.BytesIO(raw), encoding="bytes").load()
    except Exception as error:  # damaged pickles raise almost anything
        raise ValueError(str(error) or "it is no pickle") from error
    fields = batch if isinstance(batch, dict) else {}
    array, labels = (fields.get(key, fields.get(key.encode())) for key in ("data", "labels"))
    if not isinstance(labels, list) or not labels:
        raise ValueError("it has no list of labels")
    if not all(isinstance(label, int) and 0 <= label < CLASSES for label in labels):
        raise ValueError(f"it has a label that is not from 0 to {CLASSES - 1}")
    given = array.given if isinstance(array, _Recorded) else ()
    if any(part is True or part == "F" for part in given):
        raise ValueError("its pixels were saved column by column")
    for part in given:
        if isinstance(part, bytes | bytearray) and len(part) == len(labels) * _IMAGE_BYTES:
            return Images(np.frombuffer(part, np.uint8).reshape(-1, *IMAGE_SHAPE), np.array(labels, np.uint8))
    raise ValueError("it does not have one 32x32 colour image for each label")
