"""The script that a person would write, to hold our matmul's rate against. It shares no code with ours.

Its arguments are a torch device, n and seconds. It prints FLOP/s.
"""

import statistics
import sys
import time

import torch


def main() -> None:
    device, n, seconds = torch.device(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    a, b = ((2 * torch.rand(n, n) - 1).to(device) for _ in range(2))
    product = torch.empty_like(a)
    wait = getattr(torch, device.type).synchronize

    def seconds_a_call(calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            torch.matmul(a, b, out=product)
        wait(device) if device.type != "mps" else wait()
        return (time.perf_counter() - started) / calls

    seconds_a_call(1)
    calls = max(1, round(0.1 / seconds_a_call(3)))
    timings, end = [seconds_a_call(calls)], time.perf_counter() + seconds
    while time.perf_counter() < end:
        timings.append(seconds_a_call(calls))
    print(2 * n**3 / statistics.median(timings))
