import pytest

from accelmon.jobs.records import new_job, new_result
from accelmon.metering import agreement
from accelmon.metering.agreement import Sighting
from tests.jobs.machines import card


def series(reading, seconds=6):
    return [(time, card(0, **reading(time))) for time in (step / 20 + 0.013 for step in range(20 * seconds))]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdicts"),
    [
        (lambda t: {"power_w": 100}, [102, 102, 102], ["agree"]),
        (lambda t: {"power_w": 100}, [130, 130, 100], ["differ"]),
        (lambda t: {"power_w": 100}, [130, 100, 100], ["agree"]),
        (lambda t: {"power_w": 50 if t % 0.4 < 0.2 else 300}, [175, 175, 175], ["agree"]),
        (lambda t: {}, [100, 100, 100], ["differ"]),
        (lambda t: {"status": "lost"}, [100, 100, 100], ["differ"]),
        (lambda t: {"status": "asleep"}, [5, 5, 5], []),
        (lambda t: {"power_w": 100}, [None, None, None], []),
        (lambda t: {}, [590, 590, 590], ["skipped"]),
    ],
)
def test_a_reading_beside_the_tools(ours, theirs, verdicts):
    limit = {"default_power_limit_w": 200}
    seen = [Sighting(2 + n, 2.1 + n, card(0, power_w=watts, **limit)) for n, watts in enumerate(theirs)]
    assert [row["verdict"] for row in agreement.readings("x", "idle", series(ours), seen, "tool")] == verdicts


@pytest.mark.parametrize(
    ("period_s", "lag_s", "verdict"), [(0.2, 0.4, "agree"), (1, 2, "agree"), (1, 0.4, "differ")]
)
def test_a_sensors_refresh_is_measured_though_some_leave_it_unchanged(period_s, lag_s, verdict):
    readings = series(lambda t: {"utilization_percent": max(1, t // period_s % 5), "load_lag_s": lag_s}, 20)
    assert agreement.refresh_s(readings, "utilization_percent") == pytest.approx(period_s, rel=0.05)
    assert [row["verdict"] for row in agreement.paces("x", readings, 0.05)] == [verdict]


@pytest.mark.parametrize(
    ("counter", "verdict"), [(200, "agree"), (100, "differ"), (0, "differ"), (None, "skipped")]
)
def test_the_counter_beside_summed_power(counter, verdict):
    readings = series(lambda t: {"power_w": 200, "energy_counter_j": counter and 5 + counter * t})
    assert agreement.energy("x", readings)["verdict"] == verdict


def test_rates_agree_within_a_tenth():
    assert [agreement.rates("x", ours, 100)["verdict"] for ours in (85, 95, 120)] == [
        "differ",
        "agree",
        "differ",
    ]


@pytest.mark.parametrize(
    ("known", "verdict"),
    [
        ({"status": "ok", "flags": ["noisy"]}, "agree"),
        ({"status": "ok", "flags": ["implausible"]}, "differ"),
        ({"status": "wrong"}, "differ"),
        ({"status": "unsupported"}, "skipped"),
        ({"status": "timeout", "started": 0, "ended": 46}, "differ"),
        ({"status": "timeout", "started": 0, "ended": 3}, "skipped"),
    ],
)
def test_a_workload_agrees_if_it_passes_its_check(known, verdict):
    result = new_result(new_job("verify", "Verify", 1), 0, workload="fft", **known)
    assert agreement.workload("x", result, 45)["verdict"] == verdict
