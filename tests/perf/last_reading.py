"""`snapshot --from` on a week of 8 GPUs at 1 s, and on a minute: `python -m tests.perf.last_reading`."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from tests.perf.replay import write_log
from tests.rigs.processes import ACCELMON


def snapshot(path):
    """What it prints, and its CPU time."""
    process = subprocess.Popen([*ACCELMON, "snapshot", "--json", "--from", path], stdout=subprocess.PIPE)
    printed = process.stdout.read()
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return printed, used.ru_utime + used.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--json", action="store_true", help="a log of `watch --json`, not nvidia-smi's CSV")
    parser.add_argument("--check", action="store_true", help="also read the long log whole, and compare")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder) / "short", Path(folder) / "long"
        write_log(short, 60, options.json)
        write_log(long, round(options.days * 86_400), options.json)
        turns = [(snapshot(short)[1], snapshot(long)[1]) for _ in range(7)]
        short_s, long_s = map(median, zip(*turns, strict=True))
        print(
            f"{long.stat().st_size / 1e6:.0f} MB: {long_s:.2f} s of CPU, and a minute's log {short_s:.2f} s: "
            f"{long_s / short_s:.1f} times"
        )
        if options.check:
            with long.open("rb") as log:
                whole = subprocess.check_output([*ACCELMON, "snapshot", "--json", "--from", "-"], stdin=log)
            print("the same as reading it whole" if whole == snapshot(long)[0] else "NOT THE SAME")


if __name__ == "__main__":
    main()
