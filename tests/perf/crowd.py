"""The sampler on a shared server: `python -m tests.perf.crowd [PART...] [--beside CHECKOUT]`.

Parts: crowd, throng, loop, start. With none named, all of them run. Each process on a card is a real one,
which sleeps. CPU time is that of the sampler and of a parent that takes 10 samples a second. With `--beside`,
another checkout of accelmon reads the same cards at the same time.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.perf.screen import cards
from tests.rigs.nvml import Holder

READER = """
import json, sys, time
from accelmon.telemetry.sampler import Sampler

seconds, thrifty = float(sys.argv[1]), sys.argv[2] == "True"
began = time.monotonic()
with Sampler(0.1, thrifty=thrifty) as sampler:
    def cpu_s():
        return time.process_time() + time.clock_gettime((~sampler.pid << 3) | 2)

    first = mark = None
    stale = 0
    for sample in sampler:
        now = time.monotonic()
        stale += any(card["status"] != "ok" for card in sample["devices"])
        if not first and sample["devices"] and all(card["status"] == "ok" for card in sample["devices"]):
            first = {"first_s": now - began, "first_cpu_s": time.clock_gettime((~sampler.pid << 3) | 2)}
        if not mark and now - began > min(seconds, 4):
            mark = now, cpu_s()
        elif first and (not seconds or mark and now - mark[0] > seconds) or now - began > seconds + 60:
            break
    percent = 100 * (cpu_s() - mark[1]) / (now - mark[0]) if seconds else None
    listed = sum(bool(p["command"]) for card in sample["devices"] for p in card["processes"] or ())
    print(json.dumps({"percent": percent, "stale": stale, "listed": listed, **(first or {})}))
"""


@contextmanager
def sleepers(count):
    """They end when their input closes, so none outlives us."""
    read, write = os.pipe()
    children = [subprocess.Popen(["cat"], stdin=read) for _ in range(count)]
    try:
        yield [child.pid for child in children]
    finally:
        os.close(write)
        os.close(read)
        for child in children:
            child.wait()


def side_by_side(checkouts, machine, seconds, thrifty=False):
    readers = {
        name: subprocess.Popen(
            [sys.executable, "-c", READER, str(seconds), str(thrifty)],
            cwd=folder,
            env=os.environ | machine.environment | {"PYTHONPATH": str(folder)},
            stdout=subprocess.PIPE,
        )
        for name, folder in checkouts.items()
    }
    return {name: json.loads(reader.communicate()[0]) for name, reader in readers.items()}


def report(title, measured):
    print(f"  {title}")
    for name, got in measured.items():
        counts = f"{got['listed']} processes named; {got['stale']} samples with a stale card"
        print(f"    {name:<7} {got['percent']:6.2f}% of a core; {counts}")


def on_amd(count, checkouts, seconds):
    with cards(amd=8) as machine, sleepers(count) as pids:
        for place, pid in enumerate(pids):
            machine.amd[place % 8].hold(pid)
        report("each sees one card", side_by_side(checkouts, machine, seconds))
        for place, pid in enumerate(pids):
            for card in machine.amd:
                if card is not machine.amd[place % 8]:
                    card.hold(pid, 0)
            for number in range(4):
                machine.amd[place % 8].add_queue(pid, number)
        report("each has all eight open, and four queues", side_by_side(checkouts, machine, seconds))


def crowd(checkouts, seconds):
    """200 processes on 8 AMD cards"""
    on_amd(200, checkouts, seconds)


def throng(checkouts, seconds):
    """2,000 processes on 8 AMD cards"""
    on_amd(2000, checkouts, seconds)


def loop(checkouts, seconds):
    """8 NVIDIA cards, read as the screen reads them"""
    with cards(8) as machine, sleepers(8) as pids:
        report("no processes", side_by_side(checkouts, machine, seconds, thrifty=True))
        for card, pid in zip(machine.nvidia, pids, strict=True):
            card.set(processes=[Holder(pid)])
        report("a process on each", side_by_side(checkouts, machine, seconds, thrifty=True))


def start(checkouts, _):
    """until the first sample with readings of 8 NVIDIA cards: medians of 15, by turns"""
    with cards(8) as machine:
        rounds = [
            {name: side_by_side({name: folder}, machine, 0)[name] for name, folder in checkouts.items()}
            for _ in range(15)
        ]
    for name in checkouts:
        wall, cpu = (statistics.median(r[name][key] for r in rounds) for key in ("first_s", "first_cpu_s"))
        print(f"    {name:<7} {wall:.3f} s, with {cpu:.3f} s of the sampler's CPU time")


def main():
    parts = {part.__name__: part for part in (crowd, throng, loop, start)}
    parser = argparse.ArgumentParser(prog="python -m tests.perf.crowd", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    checkouts = {"ours": Path(__file__).parents[2]} | ({"beside": options.beside} if options.beside else {})
    for name in options.parts or parts:
        print(f"{name}: {parts[name].__doc__}")
        parts[name](checkouts, options.seconds)


if __name__ == "__main__":
    main()
