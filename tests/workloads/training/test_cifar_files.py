import hashlib
import os
import pickle
import shutil
import struct
import threading
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelmon.workloads.bench import CaseFailed
from accelmon.workloads.training.cifar import download
from accelmon.workloads.training.cifar.dataset import synthetic
from accelmon.workloads.training.cifar.files import from_pickle, read_dataset


def as_python2_did(pixels, labels):
    """The opcodes of the published batches, whose strings are bytes. Python 3 cannot write them."""
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        + (b"(K\x01M" + struct.pack("<H", len(labels)) + b"M\x00\x0c\x86")
        + b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        + (b"\x89T" + struct.pack("<I", pixels.size) + pixels.tobytes() + b"tb")
    )
    listed = b"](" + b"".join(b"K" + bytes([label]) for label in labels) + b"e"
    return b"\x80\x02}(U\x04data" + array + b"U\x06labels" + listed + b"u."


def saved_again(protocol, pixels, labels):
    return pickle.dumps({"data": pixels, "labels": labels, "filenames": ["a.png"]}, protocol)


def archived(folder, kind="gztar"):
    return Path(shutil.make_archive(folder.parent / "archive", kind, folder.parent, folder.name))


def refusal(path):
    with pytest.raises(CaseFailed) as raised:
        read_dataset(path)
    return str(raised.value)


@pytest.mark.parametrize("pickled", [None, as_python2_did, *(partial(saved_again, p) for p in (2, 4, 5))])
def test_every_form_reads_the_same(tmp_path, write_cifar, cifar_batches, pickled):
    folder = write_cifar(tmp_path / ("cifar-10-batches-py" if pickled else "cifar-10-batches-bin"), pickled)
    *training, validation = cifar_batches.values()
    for path in (folder, tmp_path, next(folder.iterdir()), archived(folder), archived(folder, "tar")):
        data = read_dataset(path)
        assert data.training.labels.tolist() == [label for _, labels in training for label in labels]
        assert data.training.pixels.tobytes() == b"".join(pixels.tobytes() for pixels, _ in training)
        assert data.validation.labels.tolist() == validation[1]
        assert data.validation.pixels[1, 2, 3, 4] == validation[0][1, 2 * 1024 + 3 * 32 + 4]


@pytest.mark.filterwarnings("ignore")
def test_the_python2_form_is_one_that_numpy_reads(cifar_batches):
    pixels, labels = cifar_batches["test_batch"]
    assert np.array_equal(pickle.loads(as_python2_did(pixels, labels), encoding="bytes")[b"data"], pixels)


def test_a_pickles_code_is_never_run(tmp_path, write_cifar):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    message = refusal(write_cifar(tmp_path / "set", lambda *_: pickle.dumps(MakesAFolder())))
    assert "data_batch_1" in message
    assert "mkdir, which was not done" in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("pickled", "said"),
    [
        (lambda pixels, labels: as_python2_did(pixels, labels)[:5000], "cut short"),
        (lambda pixels, labels: pickle.dumps({"data": pixels, "fine_labels": labels}), "no list of labels"),
        (lambda pixels, _: saved_again(4, pixels, [1, 2, 3, 99]), "not from 0 to 9"),
        (lambda pixels, labels: saved_again(4, pixels / 255, labels), "32x32 colour image"),
        (lambda pixels, labels: saved_again(4, np.asfortranarray(pixels), labels), "column by column"),
        (lambda *_: b"Nr\xff\xff\xff\x00.", "it is damaged"),
        (lambda *_: b"<html>Not found</html>", "not a CIFAR-10 batch"),
    ],
)
def test_a_foreign_pickle_is_named(tmp_path, write_cifar, pickled, said):
    message = refusal(write_cifar(tmp_path / "set", pickled))
    assert "data_batch_1" in message
    assert said in message


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda raw: raw[:-1], "not a whole number of images"),
        (lambda raw: b"", "not a whole number of images"),
        (lambda raw: raw[:-3073], "3 images of 4"),
        (lambda raw: b"\x63" + raw[1:], "a label above 9"),
    ],
)
def test_a_cut_or_foreign_binary_batch_is_named(tmp_path, write_cifar, spoil, said):
    batch = write_cifar(tmp_path / "set") / "data_batch_3.bin"
    batch.write_bytes(spoil(batch.read_bytes()))
    assert "data_batch_3" in refusal(batch.parent)
    assert said in refusal(batch.parent)


def test_what_is_missing_is_named(tmp_path, write_cifar):
    (write_cifar(tmp_path / "set") / "test_batch.bin").unlink()
    assert "it has no test_batch" in refusal(tmp_path / "set")
    assert "gone cannot be read" in refusal(tmp_path / "gone")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda raw: raw[: len(raw) // 2],
        lambda raw: raw[:-4],
        lambda raw: raw[:9000] + bytes([raw[9000] ^ 1]) + raw[9001:],
        lambda raw: b"PK\x03\x04" + raw,
        lambda raw: b"",
    ],
)
def test_a_damaged_archive_is_named(tmp_path, write_cifar, spoil):
    archive = archived(write_cifar(tmp_path / "set"))
    archive.write_bytes(spoil(archive.read_bytes()))
    assert refusal(archive).startswith(str(archive))


@given(st.integers(0, 170), st.binary(min_size=1, max_size=2))
def test_a_damaged_pickle_is_read_or_refused(place, noise):
    raw = as_python2_did(np.zeros((1, 3072), np.uint8), [3])
    with suppress(ValueError):
        assert from_pickle(raw[:place] + noise + raw[place + len(noise) :]).pixels.shape == (1, 3, 32, 32)


@pytest.mark.slow
def test_the_synthetic_set_has_the_real_shape_and_never_changes():
    first, second = synthetic(), synthetic()
    assert (first.training.pixels.shape, len(first.validation.labels)) == ((50_000, 3, 32, 32), 10_000)
    assert np.array_equal(first.validation.pixels, second.validation.pixels)


@pytest.fixture
def served(tmp_path, write_cifar, monkeypatch):
    """The archive that a server on loopback gives in place of the real one."""
    archive = archived(write_cifar(tmp_path / "site" / "set"))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=archive.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
    monkeypatch.setattr(download, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    monkeypatch.setattr(download, "SIZE_BYTES", archive.stat().st_size)
    monkeypatch.setattr(download, "_PIECE_BYTES", 10_000)
    yield archive
    server.shutdown()
    server.server_close()


def test_the_set_is_downloaded_once_with_progress(served, train):
    assert train("cifar10", data="download", batch=10, epochs=1)["details"]["synthetic"] is False
    fractions = [event["fraction"] for event in train.events if "downloading" in event.get("note", "")]
    assert 0 < fractions[0] < fractions[1] < fractions[-1] == 1
    served.unlink()
    assert train("cifar10", data="download", batch=10, epochs=1)["status"] == "ok"


def test_a_damaged_copy_in_the_cache_is_fetched_again(served, tmp_path):
    download.download(tmp_path / "cache", print).write_bytes(b"damaged")
    assert download.download(tmp_path / "cache", print).read_bytes() == served.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "wrong checksum"),
        (lambda path: path.write_bytes(path.read_bytes() * 9), "wrong checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "ended after 100 of"),
        (Path.unlink, "not found"),
    ],
)
def test_a_bad_download_says_why_and_leaves_nothing(served, tmp_path, spoil, said):
    spoil(served)
    with pytest.raises(CaseFailed, match=said):
        download.download(tmp_path / "cache", print)
    assert not list((tmp_path / "cache").iterdir())
