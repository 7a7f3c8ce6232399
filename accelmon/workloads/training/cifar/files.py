"""Reads CIFAR-10 as people have it: binary or Python batches, in a folder or still in the archive."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from accelmon.workloads.bench import CaseFailed
from accelmon.workloads.training.cifar.batches import from_binary, from_pickle
from accelmon.workloads.training.cifar.dataset import Dataset, Images

_TRAINING = tuple(f"data_batch_{number}" for number in range(1, 6))
_VALIDATION = "test_batch"
_BATCHES = (*_TRAINING, _VALIDATION)
_USUAL_NAMES = (
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-10-binary.tar.gz",
    "cifar-10-python.tar.gz",
)
_BATCH_IMAGES = 10_000
_LARGEST_BATCH_BYTES = 64 * 2**20  # a real one has 31 MB
_REMEDY = "Fetch it again, or use -p data=download."


def _batch_of(name: str) -> str:
    return PurePosixPath(name).name.removesuffix(".bin")


def _in_folder(folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    for path in sorted(folder.iterdir()):
        if _batch_of(path.name) in _BATCHES and path.is_file():
            with path.open("rb") as file:
                yield path.name, file


def _in_archive(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Nothing is unpacked to disk."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if (
                    member.isfile()
                    and _batch_of(member.name) in _BATCHES
                    and (part := archive.extractfile(member))
                ):
                    yield member.name, part
        while stream.read(2**20):  # gzip verifies its checksum only at the very end
            pass


def _located(path: Path) -> Path:
    """People also name one of the batches, or the folder that they downloaded into."""
    if _batch_of(path.name) in _BATCHES and path.is_file():
        return path.parent
    return next((path / name for name in _USUAL_NAMES if (path / name).exists()), path)


def _parse(label: str, file: IO[bytes]) -> Images:
    raw = file.read(_LARGEST_BATCH_BYTES + 1)
    try:
        if len(raw) > _LARGEST_BATCH_BYTES:
            raise ValueError("it is too large")
        return from_binary(raw) if label.endswith(".bin") else from_pickle(raw)
    except ValueError as error:
        raise CaseFailed(f"{label} is cut short or is not a CIFAR-10 batch: {error}. {_REMEDY}") from error


def _joined(batches: list[Images]) -> Images:
    return Images(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))


def read_dataset(path: Path) -> Dataset:
    try:
        path = _located(path)
        files = _in_folder(path) if path.is_dir() else _in_archive(path)
        batches = {_batch_of(name): _parse(f"{path}/{name}", file) for name, file in files}
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise CaseFailed(
            f"{path} is cut short, damaged or not a .tar.gz archive: {error}. {_REMEDY}"
        ) from error
    except OSError as error:
        raise CaseFailed(
            f"{error.filename or path} cannot be read: {error.strerror}. "
            "data is synthetic, download, or the path of CIFAR-10's folder or archive."
        ) from error
    if missing := [name for name in _BATCHES if name not in batches]:
        raise CaseFailed(
            f"{path} is not CIFAR-10, or not all of it: it has no {', '.join(missing)}. {_REMEDY}"
        )
    counts = {name: len(batch.labels) for name, batch in batches.items()}
    # A binary batch cut between two images looks whole, except beside the others.
    expected = max(counts[name] for name in _TRAINING)
    for name in _BATCHES if expected == _BATCH_IMAGES else _TRAINING:
        if counts[name] < expected:
            raise CaseFailed(
                f"{name} in {path} is cut short: {counts[name]:,} images of {expected:,}. {_REMEDY}"
            )
    return Dataset(_joined([batches[name] for name in _TRAINING]), _joined([batches[_VALIDATION]]))
