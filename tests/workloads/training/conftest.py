from threading import Event

import numpy as np
import pytest

from accelmon.jobs.planning.plan import points
from accelmon.worker import backends
from accelmon.worker.case import CaseBench, run_case
from accelmon.workloads.catalogue import catalogue


@pytest.fixture
def train(tmp_path):
    """Runs a case as the worker does, but in this process. What it sent on the way is in `.events`."""
    pytest.importorskip("torch")

    def run(workload, *, device="cpu", min_time_s=0, free_bytes=2**34, stop_when=None, **given):
        (params,) = points(catalogue()[workload], "torch", [{}], {name: [v] for name, v in given.items()})
        order = {
            "workload": workload,
            "params": params,
            "min_time_s": min_time_s,
            "rank": None,
            "cache_folder": str(tmp_path / "cache"),
            "cores": 1024,
            "host_free_bytes": free_bytes,
        }
        run.events, stop = [], Event()

        def send(event):
            run.events.append(event)
            if stop_when and stop_when(event):
                stop.set()

        return run_case(CaseBench(backends.load("torch").connect(device), order, send, stop, 0))

    return run


@pytest.fixture
def cifar_batches():
    """File name -> (pixels, labels), four images in each."""
    random = np.random.default_rng(0)
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    return {
        name: (random.integers(0, 256, (4, 3072), np.uint8), random.integers(0, 10, 4).tolist())
        for name in names
    }


@pytest.fixture
def write_cifar(cifar_batches):
    """Writes a little set into a folder: binary batches, or whatever `pickled` makes of each."""

    def write(folder, pickled=None):
        folder.mkdir(parents=True)
        for name, (pixels, labels) in cifar_batches.items():
            if pickled:
                (folder / name).write_bytes(pickled(pixels, labels))
            else:
                (folder / f"{name}.bin").write_bytes(np.column_stack([np.uint8(labels), pixels]).tobytes())
        return folder

    return write
