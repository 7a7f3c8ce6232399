"""The screen beside its peers, on simulated cards at 160x48: `python -m tests.perf.screen [PART...]`.

Parts: cost, steady, bursts, amd, start, end, store, busy, rate, day, scale. With none named, all of them run.
CPU and memory are those of the whole process tree, once the devices have been listed.
"""

import argparse
import asyncio
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy
import psutil

from accelmon.common.processes import process_tree, start_time
from accelmon.jobs.records import new_job, new_result
from accelmon.jobs.storage.store import Store
from accelmon.tui.screens.monitor import MonitorScreen
from accelmon.tui.state.watchlist import Watchlist
from tests.rigs.machine import Machine
from tests.rigs.terminal import ACCELMON, Terminal
from tests.tui.scene import NOW, begin_job, card, sample, showing

NVITOP = [sys.executable, "-m", "nvitop", "--interval", "0.25"]
ONE_WORD = """
from textual.app import App
from textual.widgets import Static

class OneWord(App):
    def compose(self):
        yield Static("word")

OneWord().run()
"""


@contextmanager
def cards(nvidia=0, amd=0):
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(folder, nvidia, amd)
        for each in machine.nvidia:
            each.hopper()  # so that there is the most to read and show
        yield machine


def opened(command, machine, **env):
    environment = machine.environment | {"COLORTERM": "truecolor"} | env
    return Terminal(command, 160, 48, environment, draws=False)


def wait_for(terminal, text):
    while text not in terminal.received:
        assert terminal.process.poll() is None, terminal.received[-2000:].decode(errors="replace")
        terminal.read()
    return time.perf_counter() - terminal.started


def settle(terminal):
    """Until the workers that list devices have come and gone."""
    wait_for(terminal, b"MHz")
    terminal.read_for(2)
    while any("worker.listing" in " ".join(each.cmdline()) for each in process_tree(terminal.process.pid)):
        terminal.read_for(1)
    terminal.read_for(1)


def cpu_s(terminal):
    """With what the children that have ended took. Each live thread is counted to the nanosecond."""
    total = 0.0
    for process in process_tree(terminal.process.pid):
        try:
            total += time.clock_gettime((~process.pid << 3) | 2) + sum(process.cpu_times()[2:4])
        except (OSError, psutil.Error):
            continue
    return total


def costs(terminals, seconds, amd_cards=()):
    """Of programs that run at the same time: percent of a core, kB/s and MB."""
    for terminal in terminals:
        terminal.read_for(0.3)
    before = [(cpu_s(terminal), len(terminal.received)) for terminal in terminals]
    start = time.monotonic()
    while time.monotonic() - start < seconds:
        time.sleep(0.05)
        for index, each in enumerate(amd_cards):  # files do not move by themselves
            each.constant(round(100 - abs((time.time() + 0.7 * index) % 6 - 3) * 100 / 3))
        for terminal in terminals:
            terminal.read(0)
    took = time.monotonic() - start
    return [
        (
            100 * (cpu_s(terminal) - cpu) / took,
            (len(terminal.received) - sent) / took / 1000,
            sum(each.memory_info().rss for each in process_tree(terminal.process.pid) if each.is_running())
            / 1e6,
        )
        for terminal, (cpu, sent) in zip(terminals, before, strict=True)
    ]


def show(name, cost):
    print(f"  {name:<24} {cost[0]:6.2f}% of a core  {cost[1]:6.2f} kB/s  {cost[2]:4.0f} MB")


def cost(seconds):
    """8 NVIDIA cards whose load moves"""
    with cards(8) as machine:
        beside_nvitop(machine, seconds)


def steady(seconds):
    """8 NVIDIA cards at a steady load"""
    with cards(8) as machine:
        for each in machine.nvidia:
            each.constant(98)
        beside_nvitop(machine, seconds)


def beside_nvitop(machine, seconds):
    with opened(ACCELMON, machine) as ours, opened(NVITOP, machine) as peer:
        settle(ours)
        for when, wait_s in (("while the graphs fill", 0), ("once they are full", 75)):
            costs([ours, peer], max(0.1, ours.started + wait_s - time.perf_counter()))
            mine, theirs = costs([ours, peer], seconds)
            print(
                f"  {when}: {mine[0] / theirs[0]:.2f} of nvitop's CPU, {mine[1] / theirs[1]:.2f} of its bytes"
            )
            show("accelmon", mine)
            show("nvitop --interval 0.25", theirs)


def bursts(_):
    """a 0.2 s burst every 4 s on one of 8 cards, for 16 s"""
    with cards(8) as machine:
        machine.nvidia[0].constant(0)
        with Terminal(ACCELMON, 160, 48, machine.environment) as ours:
            settle(ours)
            ours.read_for(4 - (time.time() + 2) % 4)
            machine.nvidia[0].bursts(0.2, 4)
            ours.received.clear()
            ours.read_for(16)
            frames = ours.received.count(b"\x1b[0m")
            top_row = next(line for line in ours.text.splitlines() if "100% " in line[34:40])
            shown = len(re.findall("█+", top_row[:96]))
            print(f"  {shown} of 4 in the graph; {frames / 16:.1f} redraws a second")


def amd(seconds):
    """8 AMD cards (needs root, to put them at /sys for rocm-smi)"""
    with cards(amd=8) as machine:
        script = 'mount --bind "$0" /sys && exec watch -n .1 rocm-smi'
        watch = ["unshare", "-m", "sh", "-c", script, str(machine.root.path / "sys")]
        with opened(ACCELMON, machine) as ours, opened(watch, machine, PATH="/usr/bin:/bin") as peer:
            settle(ours)
            wait_for(peer, b"SCLK")
            mine, theirs = costs([ours, peer], seconds, machine.amd)
    show("accelmon", mine)
    show("watch -n .1 rocm-smi", theirs)
    print(f"  CPU: 1/{theirs[0] / mine[0]:.0f} of rocm-smi's")


def first_frames(contenders, machine, rounds=11):
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (command, sign, env) in contenders.items():
            with opened(command, machine, **env) as terminal:
                times[name].append(wait_for(terminal, sign))
    medians = [statistics.median(each) for each in times.values()]
    print(*(f"  {name}: {median:.3f} s" for name, median in zip(times, medians, strict=True)), sep="\n")
    print(f"  ratio {medians[0] / medians[1]:.2f}")


def start(_):
    """first frame with readings, 8 NVIDIA cards"""
    with cards(8) as machine:
        contenders = {
            "accelmon": (ACCELMON, b"/320 W", {}),
            "nvitop": (NVITOP, b"320W", {}),
            "a Textual program that shows one word": ([sys.executable, "-c", ONE_WORD], b"word", {}),
        }
        first_frames(contenders, machine, rounds=21)


def end(_):
    """until screen and sampler are gone, once the terminal closes"""
    for sighup in (True, False):
        with Terminal(ACCELMON, draws=False, controlling=sighup) as terminal:
            wait_for(terminal, b"MHz")
            terminal.read_for(1.5)
            tree, closed = process_tree(terminal.process.pid), time.perf_counter()
            terminal.hang_up()
            terminal.process.wait()
            while any(start_time(each.pid) is not None for each in tree):
                time.sleep(0.01)
            print(f"  {'with' if sighup else 'without'} SIGHUP: {time.perf_counter() - closed:.2f} s")


def store(_):
    """first frame that shows results"""
    with cards(8) as machine, tempfile.TemporaryDirectory() as full:
        case = {"workload": "matmul", "device": "cpu", "status": "ok", "started": 1.0, "ended": 2.0}
        jobs = (new_job("run", "matmul", 100) | {"status": "done"} for _ in range(1000))
        Store(Path(full, "results.sqlite")).import_jobs(
            (job, [(new_result(job, n, **case), {"timings": [], "trace": None}) for n in range(100)])
            for job in jobs
        )
        contenders = {
            "100,000 results": (ACCELMON, b"100000", {"ACCELMON_HOME": full}),
            "none": (ACCELMON, b"Results arrive", {"ACCELMON_HOME": f"{full}/none"}),
        }
        first_frames(contenders, machine)


def matmul(seconds):
    command = [
        *ACCELMON,
        "run",
        "matmul",
        "-d",
        "numpy",
        "-p",
        "n=1024",
        "--min-time",
        str(seconds),
        "--json",
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def busy(_):
    """while NumPy's matmul fills every core"""
    with cards(8) as machine, opened(ACCELMON, machine) as ours:
        settle(ours)
        run, waits = matmul(12), []
        wait_for(ours, b"GFLOP/s")
        for key, sign in [("down", b"Is this machine sound"), ("up", b"Ten seconds")] * 40:
            ours.read_for(random.uniform(0.03, 0.1))
            ours.received.clear()
            ours.started = time.perf_counter()
            ours.press(key)
            waits.append(wait_for(ours, sign))
        assert run.poll() is None, "the workload ended before the keys did"
        run.communicate()
        print(f"  key to screen: median {1e3 * statistics.median(waits):.0f} ms, ", end="")
        print(f"95th percentile {1e3 * statistics.quantiles(waits, n=20)[-1]:.0f} ms")


def rate(_):
    """of NumPy's matmul on every core, with the screen following it over that with the screen frozen"""
    matrix = numpy.ones((1024, 1024), "float32")
    job = begin_job()  # this process plays the runner, and reports as often as one does
    case = {"workload": "matmul", "device": "numpy", "params": {"n": 1024}, "repeat": 1, "min_time_s": 60}
    job.emit({"event": "case", "index": 0, "case": case, "monitored": ["cpu"]})

    def products_a_second():
        began, count, told = time.perf_counter(), 0, 0
        while (took := time.perf_counter() - began) < 0.5:
            matrix @ matrix
            count += 1
            if took > 0.2 * told:
                told += 1
                so_far = {"value": 2**31 * count / max(took, 0.01), "unit": "FLOP/s"}
                job.emit(
                    {
                        "event": "progress",
                        "index": 0,
                        "fraction": len(ratios) / 60,
                        "rate": so_far,
                        "note": "",
                        "job_left_s": None,
                        "left_s": 60 - len(ratios),
                    }
                )
        return count / took

    ratios = []
    with cards(8) as machine, opened(ACCELMON, machine) as ours:
        settle(ours)
        wait_for(ours, b"Running")
        tree = process_tree(ours.process.pid)
        for _ in range(60):
            with_screen = products_a_second()
            ours.read(0)
            for process in tree:
                process.suspend()
            ratios.append(with_screen / products_a_second())
            for process in tree:
                process.resume()
    job.end("done")
    print("  quartiles:", *(f"{ratio:.3f}" for ratio in statistics.quantiles(ratios)))


def day(_):
    """a day of 8 cards, a reading a second, through the screen with no terminal, drawn each simulated 20 s"""

    async def live_it():
        async with showing(MonitorScreen(watchlist := Watchlist(1)), (160, 48)) as scene:
            for second in range(86401):
                watchlist.add(sample([card(index, NOW + second) for index in range(8)], NOW + second))
                if second % 20 == 0:
                    scene.screen.redraw()
                if second % 1800 == 0:
                    await scene.press("minus" if second < 43200 else "plus", "g")
                if second in (3600, 21600, 43200, 86400):
                    sizes.append(
                        f"{psutil.Process().memory_info().rss / 1e6:.1f} MB after {second // 3600} h"
                    )

    sizes = []
    asyncio.run(live_it())
    print(" ", ", ".join(sizes))


def scale(seconds):
    """8 and 80 NVIDIA cards"""
    with cards(8) as few, cards(80) as many, opened(ACCELMON, few) as small, opened(ACCELMON, many) as large:
        settle(small)
        settle(large)
        eight, eighty = costs([small, large], seconds)
    show("8 cards", eight)
    show("80 cards", eighty)
    print(f"  CPU: {eighty[0] / eight[0]:.1f} times as much for 10 times the cards")


PARTS = {
    part.__name__: part for part in (cost, steady, bursts, amd, start, end, store, busy, rate, day, scale)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ACCELMON_HOME=home, ACCELMON_CONFIG=home, ACCELMON_TURNS=f"{home}/turns")
        # Each program starts from cached bytecode, as it does once installed.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        with cards(1) as machine, opened(ACCELMON, machine) as ours:
            settle(ours)
        for name in options.parts or PARTS:
            print(f"{name}: {PARTS[name].__doc__}")
            PARTS[name](options.seconds)


if __name__ == "__main__":
    main()
