"""A plug-in that uses all that release 0.1.0 documented, with arguments by position where it allowed."""

import numpy as np

from accelmon import Bench, Parameter, Trial, Workload

WORKLOAD = Workload(
    "sort",
    "Sorts random numbers",
    "accelmon_sort:run",
    (
        Parameter("n", "how many numbers", 1000, "int", (), 2, 10**9),
        Parameter("method", "the algorithm", "stable", None, ("stable", "heapsort")),
    ),
    ("numpy",),
    group="Mine",
)


def run(bench: Bench):
    assert bench.handle is None and bench.device["name"]
    assert [bench.device[key] for key in ("id", "backend", "kind")] == ["numpy", "numpy", "cpu"]
    n = bench.params["n"]
    bench.need(16 * n, host_bytes=8 * n)
    numbers, ordered = np.random.default_rng(0).random(n), np.empty(n)

    def sort():
        ordered[:] = np.sort(numbers, kind=bench.params["method"])

    def check():
        return {"method": "exact", "passed": ordered.tolist() == sorted(numbers), "relative_error": None}

    measured = bench.time(Trial(sort, n, "numbers/s", check, lambda: ordered.fill(-1)))
    measured.details["smallest"] = ordered[0]
    return measured
