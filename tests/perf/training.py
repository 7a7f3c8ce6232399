"""accelmon's images/s beside a bare PyTorch loop's, and how long each quick preset takes.

    python -m tests.perf.training loop [DEVICE] [SECONDS]
    python -m tests.perf.training quick [DEVICE]

accelmon's side is the worker's own code. The bare loop takes its turn after each of accelmon's timed blocks,
because a shared machine's speed drifts by more than the 5% at stake within seconds.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from threading import Event

import torch

from accelmon.worker import backends
from accelmon.worker.case import CaseBench, run_case
from accelmon.workloads.training.models.networks import NETWORKS
from tests.worker.driver import order


def bare_loop(model, device, batch):
    """One batch that is already on the device, and nothing but the step. Returns what times some steps."""
    network = NETWORKS[model].build().to(device)
    images, labels = (part.to(device) for part in NETWORKS[model].random_batch(batch))
    if model == "small-cnn":
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
    else:
        optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, weight_decay=4e-5, fused=True)

    def seconds_a_step(steps):
        started = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(images), labels)
            loss.backward()
            optimizer.step()
        loss.item()
        return (time.perf_counter() - started) / steps

    return seconds_a_step


def compare(model, device, batch, seconds):
    connection = backends.load("torch").connect(device)
    connection.begin_case("fp32")
    bare, peer = bare_loop(model, device, batch), []
    bare(1)
    block = math.ceil(0.25 / bare(2))

    def take_turn(event):
        if event.get("rate"):
            peer.append(bare(block))

    given = {"epochs": 1, "steps": 2} if model == "small-cnn" else {"warmup": 1, "steps": 1}
    workload = "cifar10" if model == "small-cnn" else "cnn"
    case = order(workload, os.environ["ACCELMON_HOME"], min_time_s=seconds, batch=batch, **given)
    outcome = run_case(CaseBench(connection, case, take_turn, Event(), 0))
    ratios = [theirs / ours for theirs, ours in zip(peer, outcome["timings"], strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    print(f"{model}: {outcome['rate']['value']:.4g} against {batch / statistics.median(peer):.4g} images/s.")
    print(f"  Ratio over {len(ratios)} pairs: median {middle:.3f}, quartiles {low:.3f} and {high:.3f}")


def loop(device="cpu", seconds="20"):
    compare("small-cnn", device, 100, float(seconds))
    compare("resnet50", device, 2 if device == "cpu" else 64, float(seconds))


def quick(device="cpu"):
    for workload in ("cifar10", "cnn", "transformer"):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "accelmon", "run", workload, "-d", device], capture_output=True, check=True
        )
        print(f"{workload}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ACCELMON_HOME"] = folder
        {"loop": loop, "quick": quick}[sys.argv[1]](*sys.argv[2:])
