import pytest

from accelmon.metering.trace import GAP
from accelmon.telemetry.sample import new_device
from accelmon.tui.drawing.charts import graph_rows
from accelmon.tui.state.history import History
from accelmon.tui.state.timeline import SPANS_S, Timeline
from accelmon.tui.state.watchlist import Watchlist
from tests.tui.scene import card, sample

LOAD = "utilization_percent"


def filled(points, interval_s=0.1):
    history = History(interval_s)
    for time, load in points:
        history.add(time, new_device("nvidia:0", "nvml", utilization_percent=load))
    return history


def peaks(history, *view):
    return history.columns(LOAD, *view).peaks


@pytest.mark.parametrize("span_s", SPANS_S)
@pytest.mark.parametrize("looked_at", [False, True])
def test_a_starved_card_has_a_low_mean_at_every_zoom(span_s, looked_at):
    history = History(0.1)
    for tick in range(1200):
        history.add(
            6000.03 + tick / 10, new_device("nvidia:0", "nvml", utilization_percent=98 * (tick % 10 < 2))
        )
        if looked_at and tick % 3 == 0:  # in the middle of a bucket
            history.columns(LOAD, 6000 + tick / 10, 1, 3)
    means, highest = history.columns(LOAD, 6119.99, Timeline(span_s=span_s).step_s(60), 60).series()
    known = [mean for mean in means if mean != GAP]
    assert known == pytest.approx([19.6] * len(known), abs=0.1)
    assert set(highest) - {GAP} == {98}


def test_a_mean_is_weighted_by_time_and_leaves_out_what_is_unknown():
    history = filled([(0, 90), (1, 10), (4, None), (5, 30), (7, 0)], interval_s=2)
    means = history.columns(LOAD, 7, 10, 1).series().means
    assert means == [pytest.approx((0.5 * 90 + 10 + 30) / (0.5 + 1 + 1 + 2))]


def test_the_figures_beside_a_graph_are_means_of_a_second():
    watchlist, seen = Watchlist(0.1), set()
    for tick in range(40):
        busy = tick % 10 < 2
        watchlist.add(
            sample([card(0, utilization_percent=100 * busy, power_w=50 + 500 * busy)], at=tick / 10)
        )
        shown = watchlist.devices[0].smoothed()
        seen |= {(shown[LOAD], shown["power_w"])} if tick >= 10 else set()
    assert seen == {(20, 150)}
    watchlist.add(sample([card(0, utilization_percent=None)], at=4))
    assert watchlist.devices[0].smoothed()[LOAD] is None


@pytest.mark.parametrize("span_s", SPANS_S)
def test_one_reading_shows_at_every_zoom(span_s):
    history = filled((1000 + tick / 10, 100 if tick == 123 else 0) for tick in range(300))
    assert peaks(history, 1029.9, Timeline(span_s=span_s).step_s(100), 100).count(100) == 1


def test_unknown_is_a_gap_and_zero_is_not():
    series = filled([(0, 0), (0.5, None), (1, 50)]).columns(LOAD, 1, 0.5, 4).series()
    assert series.means == series.peaks == [GAP, 0, GAP, 50]
    assert graph_rows(series, 100, 2) == ["   ▁", " ▁ █"]


def test_slow_readings_join_up_but_a_late_one_leaves_a_gap():
    history = filled([(0, 1), (2, 2), (4, 3), (10, 4)], interval_s=2)
    assert peaks(history, 10, 1, 11) == [2, 2, 3, 3, 3, *[GAP] * 5, 4]


def test_two_days_wrap_round_and_keep_the_last_one():
    bursts = {30_000: 99, 150_000: 77}
    history = filled(((second, bursts.get(second, 5)) for second in range(0, 172_800, 30)), interval_s=30)
    day = peaks(history, 172_770, 900, 96)
    assert set(day) == {5, 77}
    assert day.index(77) == (150_000 - 86_400) // 900
    assert max(peaks(history, 150_010, 0.5, 100)) == 77  # looking back, from a coarser record
    assert set(peaks(history, 30_010, 60, 10)) == {GAP}


def test_a_long_silence_leaves_no_old_readings_in_the_new_time():
    history = filled([*((tick / 2, 90) for tick in range(1200)), (900, 1)])
    assert peaks(history, 900, 0.5, 100) == [GAP] * 99 + [1]


def test_the_clock_may_be_set_back():
    assert peaks(filled([(5000, 90), (100, 1)]), 100, 0.5, 2) == [GAP, 1]
    assert peaks(filled([(5000, 1), (4999, 90)]), 5000, 0.5, 2) == [GAP, 90]


def test_a_device_that_leaves_the_samples_shows_no_old_figures():
    watchlist = Watchlist(0.1)
    watchlist.add(sample([card(0), card(1)], at=10))
    watchlist.add(sample([card(0)], at=13))
    gone = watchlist.devices[1].device
    assert (gone["id"], gone["status"], gone["age_s"], gone["power_w"]) == ("nvidia:1", "stale", 3, None)


def test_showing_a_result_moves_the_view_and_leaving_it_moves_it_back():
    timeline = Timeline()
    timeline.show(1000, 1400, now=5000)
    assert timeline.end > 1400
    assert timeline.end - 100 * timeline.step_s(100) < 1000
    timeline.release()
    assert (timeline.span_s, timeline.end) == (60, None)
