"""`batched-dot --preset full` beside torch.utils.benchmark at 1 s a case: python -m tests.perf.batched_dot

They take turns, a thread count at a time. Ours pays for starting the program each time; the peer never does.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from statistics import geometric_mean, quantiles
from time import perf_counter

import torch
from torch.utils.benchmark import Timer

SIZES = (1, 64, 1024, 10000)
STATEMENTS = {
    "mul-sum": "x.mul(x).sum(-1)",
    "bmm": "torch.bmm(x.reshape(-1, 1, x.shape[-1]), x.reshape(-1, x.shape[-1], 1)).flatten(-3)",
}


def ours(threads, home):
    command = [
        sys.executable,
        "-m",
        "accelmon",
        "run",
        "batched-dot",
        "--preset",
        "full",
        "-d",
        "cpu",
        "--json",
    ]
    command += ["-p", f"threads={threads}"]
    done = subprocess.run(command, env=os.environ | {"ACCELMON_HOME": home}, capture_output=True, check=True)
    return {
        tuple(result["params"][name] for name in ("batch", "length", "method")): result["seconds"]["median"]
        for result in map(json.loads, done.stdout.splitlines())
    }


def peer(threads):
    medians = {}
    for batch, length in product(SIZES, SIZES):
        x = torch.rand(batch, length)
        for method, statement in STATEMENTS.items():
            timer = Timer(statement, globals={"x": x}, num_threads=threads)
            medians[batch, length, method] = timer.blocked_autorange(min_run_time=1).median
    return medians


def main():
    ratios, our_s, peer_s = [], 0, 0
    with tempfile.TemporaryDirectory() as home:
        for threads in (1, 4, 16, 32):
            started = perf_counter()
            our_medians = ours(threads, home)
            between = perf_counter()
            peer_medians = peer(threads)
            our_s, peer_s = our_s + between - started, peer_s + perf_counter() - between
            these = [our_medians[case] / peer_medians[case] for case in peer_medians]
            ratios += these
            for case, ratio in zip(peer_medians, these, strict=True):
                if not 2 / 3 < ratio < 3 / 2:
                    print(f"  {case}: {ratio:.2f} of the peer's {peer_medians[case]:.2g} s")
            print(
                f"{threads} threads: {geometric_mean(these):.3f}; so far {our_s:.0f} s, peer {peer_s:.0f} s",
                flush=True,
            )
    lower, _, upper = quantiles(ratios)
    print(f"wall time: {our_s:.1f} s, peer {peer_s:.1f} s; ratio {our_s / peer_s:.2f} (target: at most 0.6)")
    print(
        f"medians over the peer's, {len(ratios)} cases: geometric mean {geometric_mean(ratios):.3f}", end=" "
    )
    print(f"(target: 0.85 to 1.15), quartiles {lower:.2f} and {upper:.2f}")


if __name__ == "__main__":
    main()
