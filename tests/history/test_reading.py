"""What was written comes back true."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from accelmon.common.errors import AccelmonError
from accelmon.history import reading
from accelmon.history.database import history_path
from accelmon.history.keeper import Writer
from accelmon.history.reading import Holding, read_columns, read_holdings, read_idleness, with_idleness
from accelmon.history.usage import read_usage
from accelmon.metering.tally import Tally
from accelmon.telemetry.metrics import POWER, TRACED
from accelmon.telemetry.sample import without_readings
from accelmon.tui.state.past import KeptStream
from tests.history.made_up import DAY, GIB, HOUR, NOON, card, columns, process, record, sample, samples

KEY = "GPU-0", 1, 7.5


def test_with_no_file_the_answers_are_empty_and_none_is_made(home):
    assert read_columns("power_w", 5, 0, 9, NOON) == read_idleness(NOON) == {}
    assert read_holdings(0, NOON) == [] and read_usage(0, NOON) is None
    assert not home.exists()


@pytest.mark.parametrize("key", TRACED)
def test_every_traced_metric_keeps_its_mean_and_peak(key):
    record(NOON, 60, lambda second: [card() | {key: 80 if second % 5 == 2 else 30}])
    assert columns(NOON, 60, 1, key) == [approx((40, 80, 60), rel=0.01)]


def test_an_unknown_metric_is_a_gap():
    record(NOON, 10, lambda second: [card(load=None if second <= 5 else 0)])
    assert columns(NOON, 5, 2) == [None, (0, 0, 5)]


@pytest.mark.parametrize("step_s", [0.5, 1, 2, 5, 15, 60, 180, 900, HOUR, DAY])
def test_every_step_covers_the_recorded_time_and_no_other(step_s):
    record(NOON + 2, 11)
    record(NOON + 27, 6)
    first = int(NOON // step_s)
    for place, column in enumerate(columns(NOON, step_s, 80), first):
        low, high = place * step_s - NOON, (place + 1) * step_s - NOON
        recorded_s = sum(max(0, min(high, stop) - max(low, start)) for start, stop in [(2, 13), (27, 33)])
        if recorded_s:
            assert column == approx((50, 50, recorded_s))
        else:
            assert column is None


@pytest.mark.parametrize("step_s", [60, HOUR, DAY])
def test_what_came_after_until_is_left_out(step_s):
    record(NOON, 60, lambda second: [card(load=10 if second <= 20 else 90)])
    (column,) = read_columns("utilization_percent", step_s, NOON // step_s, 1, NOON + 20)["GPU-0"]
    assert column[:2] == approx((10, 10)) and column.seconds == 20


def test_a_card_that_does_not_answer_leaves_a_gap():
    record(NOON, 30, lambda second: [without_readings(card(), "stale") if 10 < second < 20 else card()])
    assert [bool(column) for column in columns(NOON, 10, 3)] == [True, False, True]
    assert read_usage(NOON, NOON + 30).period["recorded_s"] == 20


@pytest.mark.parametrize("monotonic_s", [11, 100], ids=["the steady clock stops", "it goes on"])
def test_a_suspend_leaves_a_gap(monotonic_s):
    after = [sample(NOON + 100 + n, card(), monotonic_s=NOON + monotonic_s + n) for n in range(11)]
    Writer(gives_way=False).write(samples(NOON, 10) + after)
    assert [bool(column) for column in columns(NOON, 10, 11)] == [True, *[False] * 9, True]
    assert read_usage(NOON, NOON + 200).period["recorded_s"] == 20


def test_slow_readings_join_up():
    record(NOON, 120, step_s=30)
    assert columns(NOON + 30, 5, 18) == [approx((50, 50, 5), rel=0.01)] * 18


def test_a_card_is_followed_when_it_is_renumbered():
    record(NOON, 10, lambda _: [card(0, 10), card(1, 90)])
    record(NOON + 60, 10, lambda _: [card(0, 90, uuid="GPU-1"), card(1, 10, uuid="GPU-0")])
    assert columns(NOON, 300, 1)[0].peak == 10
    ids = {row["uuid"]: row["device"] for row in read_usage(NOON, NOON + 99).devices}
    assert ids == {"GPU-1": "nvidia:0", "GPU-0": "nvidia:1"}


@pytest.mark.parametrize("counter", [True, False])
def test_the_energy_is_the_meters(counter):
    def cards(second):  # the counter is read every 2 s, and knows of more than the power shows
        return [card(power_w=100 + second % 7, energy_counter_j=9e5 + second // 2 * 240 if counter else None)]

    writer, tally, taken = Writer(gives_way=False), Tally(), samples(NOON, 600, cards, 0.5)
    for first in range(0, len(taken), 97):
        writer.write(taken[first : first + 97])
    for each in taken:
        tally.add(each["monotonic_s"], each["devices"][0])
    assert read_usage(NOON, NOON + 600).devices[0]["energy_j"] == approx(tally.energy.total()[0].total, 0.002)
    assert columns(NOON, 600, 1, "power_w")[0].mean == approx(tally.mean(POWER), 0.002)


def test_a_counters_first_value_may_be_old():
    record(NOON, 10, lambda second: [card(energy_counter_j=9e5 + (second + 1) // 2 * 200)], 0.5)
    assert read_usage(NOON, NOON + 60).devices[0]["energy_j"] == approx(1000)


def test_a_holding_is_a_users_and_is_named_by_its_largest_process():
    def cards(second):
        ada = [process(1), process(2, memory=2 * GIB)] if 10 < second <= 40 else []
        return [card(processes=[*ada, process(3, None, command=None), process(4, "bo", kind="graphics")])]

    record(NOON, 60, cards)
    unknown = Holding("GPU-0", None, None, NOON, NOON + 60)
    assert read_holdings(NOON, NOON + 60) == [unknown, Holding("GPU-0", "ada", "job2", NOON + 10, NOON + 40)]
    assert read_holdings(NOON + 45, NOON + 50) == [unknown]


def test_only_the_longest_holdings_are_given(monkeypatch):
    monkeypatch.setattr(reading, "MOST_HOLDINGS", 1)
    record(NOON, 30, lambda second: [card(processes=[process(user="ada" if second < 9 else "bo")])])
    assert [holding.user for holding in read_holdings(NOON, NOON + 60)] == ["bo"]


def test_outside_text_stays_text():
    record(NOON, 2, lambda _: [card(processes=[process(user="o'\udcff", command="\x1b[2J" + "é" * 999)])])
    (holding,) = read_holdings(NOON, NOON + 9)
    assert (holding.user, holding.command) == ("o'?", "?[2J" + "é" * 98)


def works_until(end_s):
    return lambda second: [card(processes=[process(load=30 if second <= end_s else 0)])]


def test_idleness_dates_from_the_last_work():
    record(NOON, 600, works_until(42))
    assert read_idleness(NOON + 620) == {KEY: NOON + 42}
    assert read_idleness(NOON + 700) == {}


def test_idleness_does_not_reach_over_a_gap_or_outlast_work():
    record(NOON, 20, works_until(0))
    record(NOON + 25, 20, works_until(0))
    assert read_idleness(NOON + 45) == {KEY: NOON + 25}
    record(NOON + 45, 5, works_until(9))
    assert read_idleness(NOON + 50) == {}


def test_a_change_of_memory_ends_idleness():
    record(NOON, 600, lambda second: [card(processes=[process(load=0, memory=1 + (second >= 42))])])
    assert read_idleness(NOON + 600) == {KEY: NOON + 42}


@pytest.mark.parametrize(("unwritten", "expected"), [(0, [610, 630]), (30, [610, 25])])
def test_an_open_screen_learns_of_work_that_was_unwritten_as_it_opened(unwritten, expected):
    def at(second):
        return [
            card(processes=[process(load=unwritten * (600 < second <= 605), idle_s=max(0, second - 610))])
        ]

    recorder, taken = Writer(gives_way=False), samples(NOON, 630, at)
    stream, shown = KeptStream([], keeps=False), []
    for written, now in ((taken[:601], 610), (taken[601:], 630)):
        recorder.write(written)
        stream.next_read(NOON + 610, NOON + now)()
        shown.append(stream._with_idleness(taken[now])["devices"][0]["processes"][0]["idle_s"])
    assert shown == expected


def test_a_screen_that_comes_and_goes_does_not_cut_idleness_short():
    recorder, taken = Writer(gives_way=False), samples(NOON, 100, works_until(0))
    recorder.write(taken[:80])
    Writer(gives_way=True).write(taken[85:90], last=True)
    recorder.write(taken[80:])
    assert read_idleness(NOON + 100) == {KEY: NOON}


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([(0, 10), (0, 20)], [110, 120]),
        ([(9, 0), (0, 10)], [0, 10]),
        ([(0, 2), (0, 12)], [2, 12]),
        ([(None, None), (0, 1)], [None, 1]),
    ],
    ids=["idle throughout", "seen working", "worked between two calls", "could not be told for a while"],
)
def test_the_history_lengthens_idleness_until_work_is_seen(later, expected):
    idleness, shown = {KEY: NOON - 100}, []
    for place, (load, idle_s) in enumerate([(0, 0), *later]):
        live = sample(NOON + 10 * place, card(processes=[process(load=load, idle_s=idle_s)]))
        shown.append(with_idleness(live, idleness)["devices"][0]["processes"][0]["idle_s"])
        assert live["devices"][0]["processes"][0]["idle_s"] == idle_s
    assert shown == [100, *expected]


def test_an_entry_is_forgotten_once_its_process_works():
    idleness = {KEY: NOON - 100}
    with_idleness(sample(NOON, card(processes=[process(load=9)])), idleness)
    assert idleness == {}


def test_another_process_with_that_pid_is_not_lengthened():
    live = sample(NOON, card(processes=[process(load=0, started=99.0)]))
    assert with_idleness(live, {KEY: NOON - 100}) == live


def test_a_damaged_file_is_an_error_that_names_it():
    record(NOON, 5)
    history_path().write_bytes(b"rubbish" * 999)
    with pytest.raises(AccelmonError, match=r"history .*\.sqlite is corrupt.*move it away"):
        columns(NOON, 5, 1)


def test_format_1_is_still_read():
    history_path().parent.mkdir(parents=True)
    with closing(sqlite3.connect(history_path())) as database:
        database.executescript(Path(__file__).with_name("format-1.sql").read_text(encoding="utf-8"))
    record(NOON + 10, 5, works_until(0))
    assert columns(NOON, 5, 3) == [(50, 50, 5)] * 3
    assert read_holdings(NOON, NOON + 99) == [Holding("GPU-0", "ada", "job1", NOON, NOON + 15)]
    (ada,) = read_usage(NOON, NOON + 99).users
    assert (ada["held_s"], ada["idle_s"], ada["peak_memory_bytes"]) == (15, 15, GIB)
