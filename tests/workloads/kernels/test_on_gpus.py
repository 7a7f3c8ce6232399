"""Every kernel workload on every GPU of this machine, by each back end that reaches it: pytest -m gpu"""

import pytest

from accelmon.worker.listing import listing
from tests.worker.driver import Worker, assert_right

pytestmark = pytest.mark.gpu


@pytest.fixture
def workers(tmp_path):
    gpus = [device for device in listing(["torch", "opencl"])["devices"] if device["kind"] == "gpu"]
    if not gpus:
        pytest.skip("needs a GPU")

    def each():
        for device in gpus:
            with Worker(device["id"], tmp_path) as worker:
                yield device, worker

    return each()


@pytest.mark.timeout(1800)
def test_every_workload_is_right_and_plausible(workers):
    for device, worker in workers:
        cases = [("fft", {"n": 2**20}), ("batched-matmul", {"batch": 3, "n": 257}), ("matmul", {"n": 4096})]
        for precision in device["precisions"]:
            cases += [
                (name, {"n": n, "precision": precision}) for name in ("matmul", "burn") for n in (1, 7, 1025)
            ]
            cases += [("vector-add", {"n": 2**26 + 1, "precision": precision})] * (precision != "tf32")
        for pinned in (True, False):
            cases += [("transfer", {"direction": way, "pinned": pinned}) for way in ("to-device", "to-host")]
        if device["backend"] == "torch":
            cases += [
                ("batched-dot", {"batch": 10000, "length": 10000, "method": way})
                for way in ("mul-sum", "bmm")
            ]
        for workload, params in cases:
            outcome = worker.run(workload, min_time_s=0.2, **params)
            assert_right(outcome)
            assert "implausible" not in outcome["flags"], (device["id"], workload, params)
            assert "timer-mismatch" not in outcome["flags"] or device["vendor"] == "apple"


def test_more_than_the_card_holds_is_refused(workers):
    for _, worker in workers:
        assert worker.run("vector-add", n=2**38, host_free_bytes=2**60)["status"] == "out-of-memory"
        assert_right(worker.run("vector-add", n=1000))


def test_tf32_is_used_when_asked_for_and_only_then(workers):
    for device, worker in workers:
        if "tf32" in device["precisions"]:
            tf32, fp32 = (
                worker.run("matmul", precision=p)["check"]["relative_error"] for p in ("tf32", "fp32")
            )
            assert tf32 > 20 * fp32
