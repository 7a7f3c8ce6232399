"""The sampler beside its peers, on simulated cards: `python -m tests.perf.sampler [SECONDS]`.

Our side is a program that takes 10 samples a second and does nothing with them, with its sampler process.
It reads as a benchmark does, or where it is `thrifty` as the screen does.
"""

import os
import statistics
import sys
import time
from contextlib import ExitStack

from accelmon.telemetry.sampler import Sampler, read_once
from tests.perf.screen import NVITOP, cards, costs, opened, show, wait_for
from tests.rigs.nvml import Holder

READER = """
import sys
from accelmon.telemetry.sampler import Sampler
for count, sample in enumerate(Sampler(0.1, thrifty="thrifty" in sys.argv)):
    if count == 10:
        print("ready", flush=True)
"""
OURS = [sys.executable, "-c", READER]
THRIFTY = [*OURS, "thrifty"]


def side_by_side(contenders, seconds):
    """Each is a command, the machine that it reads, and what it prints once it has started."""
    with ExitStack() as stack:
        terminals = [
            stack.enter_context(opened(command, machine)) for command, machine, _ in contenders.values()
        ]
        for terminal, (_, _, sign) in zip(terminals, contenders.values(), strict=True):
            wait_for(terminal, sign)
        measured = dict(zip(contenders, costs(terminals, seconds), strict=True))
    for name, cost in measured.items():
        show(name, cost)
    return [cost[0] for cost in measured.values()]


def nvidia(seconds):
    with cards(8) as eight, cards(80) as eighty, cards(8) as held, cards(8) as hopper:
        for card in hopper.nvidia:
            card.hopper()
        for card in held.nvidia:
            card.set(processes=[Holder(os.getpid())])
        contenders = {
            "8 NVIDIA cards": (OURS, eight, b"ready"),
            "nvitop --interval 0.25": (NVITOP, eight, b"320W"),
            "80 cards": (OURS, eighty, b"ready"),
            "8, a process on each": (OURS, held, b"ready"),
            "8 Hopper cards": (OURS, hopper, b"ready"),
            "8, thrifty": (THRIFTY, eight, b"ready"),
            "8 Hopper, thrifty": (THRIFTY, hopper, b"ready"),
        }
        ours, peer, many, *_ = side_by_side(contenders, seconds)
    print(f"  {ours / peer:.2f} of nvitop; 80 cards cost {many / ours:.1f} times 8")


def amd(seconds):
    """Needs root, to put the cards at /sys for rocm-smi."""
    with cards(amd=8) as machine:
        script = 'mount --bind "$0" /sys && PATH=/usr/bin:/bin exec watch -n .1 rocm-smi'
        watch = ["unshare", "-m", "sh", "-c", script, str(machine.root.sys)]
        contenders = {
            "8 AMD cards": (OURS, machine, b"ready"),
            "watch -n .1 rocm-smi": (watch, machine, b"SCLK"),
        }
        ours, peer = side_by_side(contenders, seconds)
    print(f"  1/{peer / ours:.0f} of rocm-smi")


def first_of_stream():
    with Sampler(0.1) as stream:
        return next(iter(stream))


def first_reading():
    with cards(8) as machine:
        os.environ.update(machine.environment)
        for name, read in (("first sample", first_of_stream), ("one complete reading", read_once)):
            times = []
            for _ in range(5):
                began = time.perf_counter()
                assert len(read()["devices"]) == 8
                times.append(time.perf_counter() - began)
            print(f"  {name}: {statistics.median(times):.3f} s")


if __name__ == "__main__":
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    nvidia(seconds)
    amd(seconds / 2)
    first_reading()
