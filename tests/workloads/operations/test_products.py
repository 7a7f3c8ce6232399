import pytest

from accelmon.workloads.bench import Trial, Unsupported
from accelmon.workloads.operations import products
from tests.worker.driver import bench_on


def test_a_busy_host_does_not_get_a_fast_size_refused(monkeypatch):
    monkeypatch.setattr(products, "seconds_of", lambda _, trial: 0.05 + trial.work / 1e11)
    products.rehearse(bench := bench_on("numpy"), lambda size: Trial(print, size**3, ""), 8192, 8192**3)
    assert bench.said[-1]["left_s"] < 1000


def test_a_call_that_would_hang_or_trip_a_watchdog_is_refused_untried(monkeypatch):
    monkeypatch.setattr(products, "seconds_of", lambda _, trial: trial.work / 1e9)
    bench, tried = bench_on("numpy"), []

    def rehearse(n):
        products.rehearse(bench, lambda size: tried.append(size) or Trial(print, size**3, ""), n, n**3)

    rehearse(2000)
    assert bench.said[-1]["note"] == "about 8.00 s a call"
    with pytest.raises(Unsupported, match="about 16:40"):
        rehearse(10000)
    bench.watchdog_s = 2
    with pytest.raises(Unsupported, match="watchdog"):
        rehearse(2000)
    assert max(tried) == 1024
