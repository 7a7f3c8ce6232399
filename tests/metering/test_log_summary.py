import pytest

from accelmon.metering.log_summary import Summary
from accelmon.metering.meter import Meter
from accelmon.telemetry.metrics import LOAD, POWER
from tests.telemetry.formats.examples import own_sample

START = 1.7e9


def summed_up(*points):
    """Each point is a second, a power and an energy counter."""
    summary = Summary()
    for second, power, counter in points:
        summary.add(own_sample(START + second, power_w=power, energy_counter_j=counter))
    return summary.tallies["box", "nvidia:0"]


@pytest.mark.parametrize(
    ("points", "joules", "covered_s", "source"),
    [
        ([(0, 100, None), (1, 200, None), (3, 200, None)], 550, 3, "power"),
        ([(0, 100, 1000), (2, 100, 1300)], 300, 2, "counter"),
        ([(0, 100, 1000), (1, 100, 1300), (2, 100, 5)], 400, 2, "power"),  # the driver was reloaded
        ([(0, 100, None), (1, None, None), (2, 100, None), (3, 100, None)], 100, 1, "power"),
        ([(0, 100, None), (1, 100, None), (9000, 100, None), (9001, 100, None)], 200, 2, "power"),
        ([(0, 100, None), (1, 100, None), (-3599, 100, None), (-3598, 100, None)], 200, 2, "power"),
        ([(0, 100, None), (0.25, 100, None), (8.25, 100, None)], 825, 8.25, "power"),  # a hiccup is no break
        ([(0, 100, None), (600, 100, None), (1200, 100, None)], 120_000, 1200, "power"),
    ],
)
def test_energy(points, joules, covered_s, source):
    energy, came_from = summed_up(*points).energy.total()
    assert (energy.total, energy.seconds, came_from) == (joules, covered_s, source)


def test_an_unknown_reading_is_left_out_of_the_mean():
    device = summed_up((0, 100, None), (1, None, None), (2, 300, None))
    assert (device.mean(POWER), device.peaks["power_w"], device.mean(LOAD)) == (200, 300, None)


def test_a_lone_reading_has_no_energy():
    assert summed_up((0, 100, 5000)).energy.total()[0].value is None


def test_readings_that_share_a_whole_second_share_its_time():
    summary = Summary()
    for step in range(241):
        load, watts = (100, 300) if step % 4 else (0, 200)
        summary.add(own_sample(START + step // 4, utilization_percent=load, power_w=watts))
    tally = summary.tallies["box", "nvidia:0"]
    assert (tally.mean(LOAD), tally.mean(POWER)) == (pytest.approx(75, abs=0.5), pytest.approx(275))
    assert tally.energy.total()[0].total == pytest.approx(275 * 60)


@pytest.mark.parametrize("step_s", [0, 7200], ids=["the clock stands still", "hours apart"])
def test_readings_that_speak_for_no_time_count_alike(step_s):
    tally = summed_up((0, 100, None), (step_s, 300, None))
    assert (tally.mean(POWER), tally.energy.total()[0].value) == (200, None)


def test_a_mean_is_over_time_and_not_over_readings():
    """Idle for a minute with few readings, then busy for a second with many."""
    summary = Summary()
    for second, load in [
        *((10 * step, 0) for step in range(1, 7)),
        *((60 + n / 10, 100) for n in range(1, 11)),
    ]:
        summary.add(own_sample(START + second, utilization_percent=load))
    assert summary.tallies["box", "nvidia:0"].mean(LOAD) == pytest.approx(100 / 61)


@pytest.mark.parametrize("has_counter", [True, False])
def test_a_log_and_a_job_get_the_same_figures_from_the_same_readings(has_counter):
    summary, meter = Summary(), Meter()
    meter.start_span(START)
    meter.end_span(START + 30)
    for step in range(301):
        counter = 1000 + step**2 / 10 if has_counter and step != 70 else None
        sample = own_sample(START + step / 10, power_w=2 * step, energy_counter_j=counter, power_lag_s=0)
        summary.add(sample)
        meter.add(sample)
    tally, live = summary.tallies["box", "nvidia:0"], meter.finish()["nvidia:0"]
    energy, source = tally.energy.total()
    assert (energy.total, tally.mean(POWER), source) == (
        pytest.approx(live["energy_j"], rel=1e-4),
        pytest.approx(live["mean_power_w"], rel=1e-4),
        live["energy_source"],
    )
    assert (live["energy_j"], source) == (
        pytest.approx(9000, rel=1e-4),
        "counter" if has_counter else "power",
    )
