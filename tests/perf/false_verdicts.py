"""How often `compare` tells a job from its own repeat, and how often it sees a slowdown that is there.

    python tests/perf/false_verdicts.py [--pairs 20] [--home FOLDER] [-- ARGUMENTS OF RUN]

Each pair is one `accelmon run`, made twice. A slowdown is planted by scaling the second job's rates.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from accelmon.jobs.storage.store import Store
from accelmon.reports.compare.comparison import compare_two

RUN = ["matmul", "vector-add", "-d", "numpy", "-p", "precision=fp32", "--min-time", "1"]
SLOWDOWNS = (1.1, 1.25, 1.5, 2)


def slowed(job, factor):
    def scaled(rate):
        return rate and rate | {"value": rate["value"] / factor}

    return job[0], [result | {"rate": scaled(result["rate"])} for result in job[1]]


def report(store):
    jobs = [(job, store.results(job["id"])) for job in store.jobs()]
    pairs = list(zip(jobs[::2], jobs[1::2], strict=False))
    comparisons = [comparison for pair in pairs for comparison in compare_two(*pair)]
    print(f"{len(pairs)} pairs, {len(comparisons)} comparisons")
    print("a job and its repeat:", dict(Counter(item["verdict"] for item in comparisons)))
    gaps = [max(item["ratio"], 1 / item["ratio"]) - 1 for item in comparisons]
    print(f"they differed by {median(gaps):.1%} at the median and {max(gaps):.1%} at most")
    covered = sum(item["interval"][0] <= 1 <= item["interval"][1] for item in comparisons)
    print(f"the interval held 1 in {covered}")
    for factor in SLOWDOWNS:
        verdicts = [item["verdict"] for old, new in pairs for item in compare_two(old, slowed(new, factor))]
        print(f"{factor - 1:.0%} longer: called slower in {verdicts.count('slower')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--home", help="keep the jobs here, and count the pairs that are there already")
    parser.add_argument("run", nargs="*", default=RUN)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ACCELMON_HOME"] = str(Path(options.home or scratch))
        for _ in range(2 * options.pairs):
            command = [sys.executable, "-m", "accelmon", "run", *options.run]
            subprocess.run(command, check=True, capture_output=True)
        report(Store())


if __name__ == "__main__":
    main()
