"""The history's costs, on 8 simulated cards: `python -m tests.perf.record [PART...]`.

Parts: cost, keeper, full. With none named, all of them run. Times are CPU time.
"""

import argparse
import os
import random
import resource
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import islice

from accelmon.history import reading
from accelmon.history.ageing import MOST_STRETCHES
from accelmon.history.database import LISTED, READ, history_path, writing
from accelmon.history.keeper import Keeper
from accelmon.history.pieces import Held, Piece
from accelmon.history.storing import MOST_USERS, store
from accelmon.telemetry.metrics import TRACED
from accelmon.telemetry.sample import new_device
from accelmon.telemetry.sampler import Sampler
from tests.history.made_up import DAY, HOUR, card
from tests.perf.screen import NVITOP, cards, costs, opened, show, wait_for
from tests.rigs.nvml import Holder
from tests.rigs.terminal import ACCELMON

STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY)


def cost(seconds):
    """`record` beside nvitop"""
    for name, holders in (("no processes", []), ("a process on each card", [Holder(os.getpid())])):
        with cards(8) as machine:
            for each in machine.nvidia:
                each.set(processes=holders)
            with opened([*ACCELMON, "record"], machine) as ours, opened(NVITOP, machine) as peer:
                wait_for(ours, b"Recording")
                wait_for(peer, b"320W")
                mine, theirs = costs([ours, peer], seconds)
        show("accelmon record", mine)
        show("nvitop --interval 0.25", theirs)
        print(f"  CPU, with {name}: {mine[0] / theirs[0]:.2f} of nvitop's")


def keeper(seconds):
    """what an open screen spends on the history"""

    def percent():
        adding_s = 0.0
        with Sampler(0.1, thrifty=True) as sampler, closing(Keeper()) as kept:
            for sample in islice(sampler, round(10 * seconds) + 10):
                began = time.thread_time()
                kept.add(sample)
                adding_s += time.thread_time() - began
            writing_s = time.clock_gettime(time.pthread_getcpuclockid(kept._thread.ident))
        return f"{100 * adding_s / seconds:.3f}% of a core to add, {100 * writing_s / seconds:.3f}% to write"

    with cards(8) as machine:
        os.environ.update(machine.environment)
        for each in machine.nvidia:
            each.set(processes=[Holder(os.getpid())])
        print("  alone:", percent())
        with opened([*ACCELMON, "record"], machine) as recorder:
            wait_for(recorder, b"Recording")
            print("  beside a recorder:", percent())


def _noisy(start, seconds, users, churn):
    figures = {key: (random.uniform(1, 99) * seconds, seconds, random.uniform(99, 100)) for key in TRACED}
    piece = Piece(start, start + seconds, figures | {READ: (0, seconds, 0), LISTED: (0, seconds, 0)})
    for user in range(users):
        command = f"{random.getrandbits(800):0200x}" if user < churn else "python train.py"
        activity, memory = random.randrange(3), random.getrandbits(36)
        piece.held[f"user{user}"] = Held(start, piece.stop, seconds, activity, memory, command)
    return piece


def fill(now):
    """Where cells of 5 s would have aged out, there is only one piece for each cell that stays."""
    devices = [*map(card, range(8)), new_device("cpu", "psutil")]
    for hour in range(now - 33 * DAY, now, HOUR):
        age_h = (now - hour) // HOUR
        step_s = 5 if age_h <= 27 else 60 if age_h <= 8 * 24 else 300
        batches = []
        for device in devices:
            users = 0 if device["id"] == "cpu" else MOST_USERS
            starts = range(hour, hour + HOUR, step_s)
            crowded = starts[:: 12 if step_s == 5 else len(starts)]
            batches.append((device, [_noisy(s, 5, users * (s in crowded), 4) for s in starts]))
        with writing() as database:
            store(database, batches)
    with writing() as database:  # the stretches at their bound, and no gaps in what is read
        database.execute("INSERT INTO recorded SELECT number, ?, ? FROM devices", (now - 31 * DAY, now))
        assert database.execute("SELECT count(*) FROM holdings").fetchone()[0] > 0.8 * MOST_STRETCHES


def _cpu_s(call, *arguments):
    began = time.process_time()
    call(*arguments)
    return time.process_time() - began


def full(_):
    """33 days, every metric known and noisy, the most users on every card, and commands that never repeat"""
    now = int(time.time()) // DAY * DAY  # at midnight the most is kept
    fill(now)
    print(f"  the file: {history_path().stat().st_size / 1e6:.1f} MB")
    times = {
        (step_s, back_d): _cpu_s(reading.read_columns, TRACED[0], step_s, int(end // step_s) - 127, 128, end)
        for step_s in STEPS_S
        for back_d in (0, 3, 20)
        if (end := now - back_d * DAY - 7)
    }
    step_s, back_d = slowest = max(times, key=times.get)
    print(f"  128 columns of 9 devices: at worst {times[slowest]:.3f} s, of {step_s} s each, {back_d} d ago")
    print(f"  holdings of 30 days: {_cpu_s(reading.read_holdings, now - 30 * DAY, now):.3f} s")
    print(f"  idleness: {_cpu_s(reading.read_idleness, now):.3f} s")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*ACCELMON, "usage", "--since", "30d"], check=True, stdout=subprocess.DEVNULL)
    print(f"  usage --since 30d: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.2f} s")


PARTS = {part.__name__: part for part in (cost, keeper, full)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--seconds", type=float, default=45)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as home:
            os.environ.update(ACCELMON_HOME=home, ACCELMON_CONFIG=home, ACCELMON_TURNS=f"{home}/turns")
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](options.seconds)


if __name__ == "__main__":
    main()
