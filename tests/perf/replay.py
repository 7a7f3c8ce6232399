"""Memory and time to replay a long log of 8 GPUs at 1 s: `python -m tests.perf.replay [--days 7]`."""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from accelmon.telemetry.sample import new_device
from tests.rigs.processes import ACCELMON
from tests.rigs.terminal import Terminal

START = 1_750_000_000
HEADER = "timestamp, index, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W], temperature.gpu"  # noqa: E501


def csv_reading(cards):
    return "".join(
        f"TIME.{3 * card:03}, {card}, Simulated, {load} %, {used} MiB, 81559 MiB, {power:.2f} W, {heat}\n"
        for card, (load, used, power, heat) in enumerate(cards)
    )


def json_reading(cards):
    keys = ("utilization_percent", "memory_used_bytes", "power_w", "temperature_c")
    devices = [
        new_device(f"nvidia:{card}", "nvml", name="Simulated", **dict(zip(keys, values, strict=True)))
        for card, values in enumerate(cards)
    ]
    return f'{{"schema": 1, "time": TIME, "host": "box", "devices": {json.dumps(devices)}}}\n'


def write_log(path, seconds, as_json):
    """Random readings, which come round again after far more than any cache or compressor remembers."""
    draw = random.Random(0).randrange
    readings = [
        (json_reading if as_json else csv_reading)(
            [(draw(101), 40_000 + draw(64), draw(6000, 70_000) / 100, draw(30, 80)) for _ in range(8)]
        )
        for _ in range(10_000)
    ]
    with path.open("w") as file:
        file.write("" if as_json else f"{HEADER}\n")
        for at in range(START, START + seconds):
            stamp = str(at) if as_json else time.strftime("%Y/%m/%d %H:%M:%S", time.localtime(at))
            file.write(readings[at % len(readings)].replace("TIME", stamp))


def summary(path):
    process = subprocess.Popen([*ACCELMON, "replay", path], stdout=subprocess.PIPE, text=True)
    print(process.stdout.readline().strip())
    process.stdout.read()
    _, _, used = os.wait4(process.pid, 0)
    print(f"summary: peak {used.ru_maxrss / 1000:.0f} MB, {used.ru_utime + used.ru_stime:.0f} s of CPU")


def screen(path):
    with Terminal([*ACCELMON, "replay", str(path)], 160, 48) as terminal:
        terminal.wait_for("nvidia:7")
        first_s = time.perf_counter() - terminal.started
        terminal.wait_for(r" / [\d:]+\+?")
        terminal.wait_for(r"\d / [\d:]+[^+\d:]", timeout=3600)
        for key in "5190$3":
            terminal.press(key)
            terminal.read_for(1)
        process = psutil.Process(terminal.process.pid)
        peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        spool = sum(path.stat().st_size for path in Path(f"/proc/{process.pid}/fd").iterdir())
        print(
            f"screen, loaded and sought in: peak {peak_kb / 1000:.0f} MB, first frame in {first_s:.1f} s, "
            f"{sum(process.cpu_times()[:2]):.0f} s of CPU, temporary file {spool / 1e6:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--json", action="store_true", help="a log of `watch --json`, not nvidia-smi's CSV")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        write_log(path, round(options.days * 86_400), options.json)
        print(f"{path.stat().st_size / 1e6:.0f} MB of log")
        summary(path)
        screen(path)


if __name__ == "__main__":
    main()
