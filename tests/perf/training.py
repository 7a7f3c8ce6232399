"""accelmon's images/s beside a bare PyTorch loop's, and how long each quick preset takes.

    python tests/perf/training.py loop [DEVICE] [ROUNDS]
    python tests/perf/training.py quick [DEVICE]

accelmon is the real command, with its runner and sampler. The two take turns, each in a fresh process.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

BLOCKS = 8


def sizes(model, device):
    """The batch, and the steps between two waits for the device."""
    if device == "cpu":
        return {"small-cnn": 100, "resnet50": 2}[model], 1
    return {"small-cnn": (100, 200), "resnet50": (64, 10)}[model]


def bare(model, device):
    """One batch that is already on the device, and nothing but the step."""
    import torch

    from accelmon.workloads.torch_precision import use_precision
    from accelmon.workloads.training.models.networks import NETWORKS

    use_precision("fp32")
    torch.backends.cudnn.benchmark = not torch.version.hip
    batch, steps = sizes(model, device)
    network = NETWORKS[model].build().to(device)
    images, labels = (part.to(device) for part in NETWORKS[model].random_batch(batch))
    if model == "small-cnn":
        optimizer = torch.optim.Adam(network.parameters(), fused=True)
    else:
        optimizer = torch.optim.SGD(network.parameters(), lr=1e-4, weight_decay=4e-5, fused=True)
    seconds = []
    for _ in range(1 + BLOCKS):
        started = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(images), labels)
            loss.backward()
            optimizer.step()
        loss.item()
        seconds.append(time.perf_counter() - started)
    print(batch * steps / statistics.median(seconds[1:]))


def output(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def ours(model, device):
    batch, steps = sizes(model, device)
    case = ["cifar10", "-p", "epochs=1"] if model == "small-cnn" else ["cnn"]
    case += ["-p", f"batch={batch}", "-p", f"steps={steps * BLOCKS + (model == 'small-cnn')}"]
    return json.loads(output("-m", "accelmon", "run", *case, "-d", device, "--json"))["rate"]["value"]


def loop(device="cpu", rounds="4"):
    for model in ("small-cnn", "resnet50"):
        pairs = [
            (ours(model, device), float(output(__file__, "bare", model, device))) for _ in range(int(rounds))
        ]
        own, peer = map(statistics.median, zip(*pairs, strict=True))
        ratios = " ".join(f"{a / b:.3f}" for a, b in pairs)
        print(f"{model}: {own:.4g} against {peer:.4g} images/s, ratio {own / peer:.3f} (rounds: {ratios})")


def quick(device="cpu"):
    for workload in ("cifar10", "cnn", "transformer"):
        started = time.perf_counter()
        output("-m", "accelmon", "run", workload, "-d", device)
        print(f"{workload}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["ACCELMON_HOME"] = home
        {"bare": bare, "loop": loop, "quick": quick}[sys.argv[1]](*sys.argv[2:])
