"""Peak memory and time of each command that reads a whole store, beside `results`, which reads one page.

python -m tests.perf.big_store [RESULTS [RESULTS_IN_A_JOB]]

The store is filled with copies of one real result. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time

from accelmon.jobs.records import new_job
from accelmon.jobs.storage.store import Store
from tests.rigs.processes import ACCELMON

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
COMMANDS = [
    "results",
    "results --csv",
    "results --json",
    "export -o -",
    "report",
    "report --format html",
    "jobs",
]
# A child's peak starts at its parent's size, so the parent is a small one.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def copies(count, in_a_job):
    store = Store()
    (first,), (result,) = store.jobs(), store.results()
    evidence = store.evidence(result["id"])
    store.delete_job(first["uuid"])

    def job():
        new = new_job("run", "matmul", in_a_job) | {"status": "done", "machine": first["machine"]}
        cases = [{"case": n, "params": result["params"] | {"n": 64 + n}} for n in range(in_a_job)]
        return new, [(result | case | {"job_uuid": new["uuid"]}, evidence) for case in cases]

    return (job() for _ in range(count // in_a_job))


def measure(line):
    began = time.perf_counter()
    peak_kib = subprocess.check_output([sys.executable, "-S", "-c", PEAK, *ACCELMON, *line.split()])
    return int(peak_kib) / 1024, time.perf_counter() - began


def main(count=50_000, in_a_job=100):
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ACCELMON_HOME=home, ACCELMON_TURNS=f"{home}/turns")
        subprocess.run([*ACCELMON, "run", "matmul", "-d", "numpy", "-p", "n=1024"], check=True, **QUIET)
        jobs, results = Store().import_jobs(copies(count, in_a_job))
        print(f"{results:,} results in {jobs:,} jobs")
        for line in COMMANDS:
            print("{:<22}{:>5.0f} MiB {:>6.1f} s".format(line, *measure(line)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
