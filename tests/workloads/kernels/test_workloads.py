"""Every kernel workload on every back end: right answers pass, and planted faults do not."""

from dataclasses import replace

import numpy as np
import pytest

from accelmon.worker.case import run_case
from accelmon.workloads.bench import Trial
from accelmon.workloads.kernels.burn import sag
from accelmon.workloads.operations import on_numpy, products
from tests.worker.driver import assert_right, bench_on, connection, run_here

DEVICES = ("numpy", "cpu", "opencl:0")
PRECISIONS = [(device, precision) for device in DEVICES for precision in ("fp64", "fp32", "fp16")]
PRECISIONS.append(("cpu", "bf16"))


@pytest.fixture
def tamper(monkeypatch):
    """Has `fault(c, calls so far)` spoil each of NumPy's products."""

    def plant(fault):
        calls = []

        def multiplier(a, b, c, n, batch):
            def call():
                calls.append(np.matmul(a.reshape(-1, n, n), b.reshape(-1, n, n), out=c.reshape(-1, n, n)))
                fault(calls[-1], len(calls))

            return call

        monkeypatch.setattr(on_numpy, "_multiply", multiplier)
        monkeypatch.setattr(products, "rehearse", lambda *_: None)

    return plant


@pytest.mark.slow
@pytest.mark.parametrize(("device", "precision"), PRECISIONS)
def test_each_precision_is_right_at_awkward_sizes(device, precision):
    for n in (1, 7, 1000, 1025):
        outcome = run_here(device, "vector-add", n=n, precision=precision)
        assert_right(outcome)
        assert outcome["details"]["max_difference"] == 0
    for n in (1, 7, 67):
        assert_right(run_here(device, "matmul", n=n, precision=precision))
        assert_right(run_here(device, "batched-matmul", batch=3, n=n, precision=precision))
    assert_right(run_here(device, "burn", n=33, precision=precision))


@pytest.mark.parametrize(
    ("workload", "params", "work", "unit"),
    [
        ("vector-add", {"n": 3_000_000, "precision": "fp64"}, 72e6, "B/s"),
        ("batched-matmul", {"batch": 5, "n": 10}, 10_000, "FLOP/s"),
        ("batched-dot", {"batch": 5, "length": 10}, 200, "B/s"),
        ("fft", {"n": 1024}, 25_600, "FLOP/s"),
    ],
)
def test_the_work_is_counted_as_documented(workload, params, work, unit):
    outcome = run_here("cpu", workload, **params)
    assert_right(outcome)
    assert outcome["rate"] == {"value": pytest.approx(work / outcome["seconds"]["median"]), "unit": unit}


@pytest.mark.parametrize("device", DEVICES)
def test_fft(device):
    single = device != "numpy" or np.lib.NumpyVersion(np.__version__) >= "2.0.0"
    for n in (2, 4, 2**15) if device == "opencl:0" else (2, 7, 1000, 1025):
        assert_right(run_here(device, "fft", n=n, precision="fp32" if single else "fp64"))
    assert_right(run_here(device, "fft", n=16, precision="fp64"))
    assert run_here(device, "fft", n=16, precision="fp16")["status"] == "unsupported"


@pytest.mark.parametrize(("n", "nearest"), [(1, 2), (7, 8), (1000, 1024), (1025, 1024)])
def test_an_fft_size_that_cannot_be_done_names_the_nearest(n, nearest):
    outcome = run_here("opencl:0", "fft", n=n)
    assert outcome["status"] == "unsupported"
    assert outcome["message"].endswith(f"n={nearest}.")


@pytest.mark.parametrize("method", ["mul-sum", "bmm"])
def test_batched_dot_sets_its_threads_for_one_case_only(method):
    for precision in connection("cpu").device["precisions"]:
        assert_right(
            run_here("cpu", "batched-dot", batch=7, length=10000, method=method, precision=precision)
        )
    assert "oversubscribed" not in run_here("cpu", "batched-dot", method=method, threads=2, cores=2)["flags"]
    assert "oversubscribed" in run_here("cpu", "batched-dot", method=method, threads=67, cores=2)["flags"]
    run_here("cpu", "matmul", n=1)
    assert connection("cpu").threads() != 67


@pytest.mark.parametrize("direction", ["to-device", "to-host"])
@pytest.mark.parametrize(("device", "pinned"), [("opencl:0", True), ("opencl:0", False), ("cpu", False)])
def test_transfer_is_right_and_a_copy_that_does_nothing_is_not(device, pinned, direction):
    from accelmon.workloads.kernels.transfer import run

    bench = bench_on(device, "transfer", bytes=2_000_001, direction=direction, pinned=pinned)
    assert run(bench).check == {"method": "every-byte", "passed": True, "relative_error": 0}
    timed = bench.time
    bench.time = lambda trial: timed(Trial(lambda: None, trial.work, trial.unit, trial.check, trial.poison))
    assert run(bench).check == {"method": "every-byte", "passed": False, "relative_error": 1}


@pytest.mark.parametrize(
    ("device", "workload", "params"),
    [
        ("numpy", "vector-add", {"n": 1, "precision": "fp16"}),
        ("numpy", "matmul", {"n": 700}),
        ("cpu", "batched-matmul", {"batch": 300, "n": 9, "precision": "bf16"}),
        ("cpu", "batched-dot", {"batch": 7, "length": 10000, "precision": "bf16"}),
        ("cpu", "fft", {"n": 64}),
        ("numpy", "burn", {"n": 9}),
        ("opencl:0", "transfer", {"bytes": 1, "direction": "to-device"}),
        ("opencl:0", "transfer", {"bytes": 1, "direction": "to-host"}),
    ],
)
def test_a_call_that_works_only_once_after_the_poison_is_wrong(device, workload, params):
    bench = bench_on(device, workload, **params)
    timed = bench.time

    def time(trial):
        due = [trial.call]

        def poison():
            trial.poison()
            due.append(trial.call)

        return timed(replace(trial, call=lambda: due and due.pop()(), poison=poison))

    bench.time = time
    outcome = run_case(bench)
    assert (outcome["status"], outcome["rate"]) == ("wrong", None)
    assert "inputs changed" in outcome["message"]


@pytest.mark.parametrize("spoilt", [np.nan, 100.0])
def test_one_wrong_element_is_found_where_rows_are_only_sampled(tamper, monkeypatch, spoilt):
    monkeypatch.setattr(products, "_CHECK_FLOP", 0)
    tamper(lambda c, _: c.__setitem__((0, 123, 45), spoilt))
    outcome = run_here("numpy", "matmul", n=300)
    assert (outcome["status"], outcome["rate"], outcome["seconds"]) == ("wrong", None, None)


def test_one_wrong_element_is_found_far_into_a_long_sum(monkeypatch):
    def add(_, a, b, c):
        return lambda: np.add(a, b, out=c).__setitem__(-1, 100)

    monkeypatch.setattr(on_numpy.NumpyOperations, "add", add)
    assert run_here("numpy", "vector-add", n=3_000_000)["status"] == "wrong"


def test_fewer_bits_than_fp32_do_not_pass_for_it(tamper):
    tamper(lambda c, _: np.copyto(c, c.astype(np.float16)))  # TF32 keeps as many
    assert run_here("numpy", "matmul", n=300)["status"] == "wrong"


@pytest.mark.parametrize("spoilt", [np.nan, 100.0])
def test_burn_ends_at_one_wrong_product_among_right_ones(tamper, spoilt):
    tamper(lambda c, calls: calls == 500 and c.__setitem__((0, 3, 4), spoilt))
    outcome = run_here("numpy", "burn", n=16, once=False, min_time_s=None)
    assert (outcome["status"], outcome["details"]["stop_reason"]) == ("wrong", "gave-up")
    assert "not stable" in outcome["message"]


def test_burn_tells_a_sag_from_a_hiccup():
    assert sag([1.0] * 50 + [1.25] * 50, work=10) == pytest.approx(
        {"first_tenth_rate": 10, "last_tenth_rate": 8, "sag_percent": 20, "sagged": True}
    )
    assert not sag([1.0] * 99 + [3.0], work=10)["sagged"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("workload", ["vector-add", "matmul", "batched-matmul", "fft", "burn"])
def test_what_cannot_fit_is_refused_with_the_bytes_needed_and_free(device, workload):
    outcome = run_here(device, workload, n=2**20, host_free_bytes=10**6)
    assert outcome["status"] == "out-of-memory"
    assert "Needs" in outcome["message"] and "(1,000,000 bytes)" in outcome["message"]
