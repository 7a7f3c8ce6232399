"""What a card's tensors hold. A write may be put off until someone reads it, and is dropped if none does."""

from itertools import count

import torch

_on_host = torch.ops.rig.on_host.default
_labels = count()


def new_label():
    return next(_labels)


def label_of(tensor):
    """Two storages with one label hold the same bytes."""
    notes = vars(tensor.untyped_storage())
    if "label" not in notes:
        notes["label"] = new_label()
    return notes["label"]


def fills_its_storage(tensor):
    return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()


def read(tensor):
    """The same bytes, as a CPU tensor."""
    if owed := vars(tensor.untyped_storage()).pop("owed", None):
        target, source = owed
        with torch.inference_mode():  # either may have been made in it
            target.copy_(source)
    return _on_host(tensor)


def written(tensor, label=None):
    vars(tensor.untyped_storage())["label"] = new_label() if label is None else label


def write_later(tensor, source, label=None):
    """`tensor` must fill its storage, and `source` is on the CPU."""
    written(tensor, label)
    vars(tensor.untyped_storage())["owed"] = _on_host(tensor), source
