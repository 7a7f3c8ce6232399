"""Writers side by side, a file in trouble, and what ages out."""

import os
import socket
import sqlite3
import threading
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from accelmon.common.database import NewerFormatError, StoreError
from accelmon.history import ageing, database, keeper, storing
from accelmon.history.database import history_path, reading, writing
from accelmon.history.keeper import Keeper, Writer
from accelmon.history.pieces import Cutter
from accelmon.history.reading import read_holdings
from accelmon.history.usage import read_usage
from tests.history.made_up import DAY, HOUR, NOON, card, columns, process, record, sample, samples
from tests.rigs.processes import eventually, posix_only


def held(_):
    return [card(processes=[process(load=0)])]


def recorded_s():
    return {row["device"]: row["recorded_s"] for row in read_usage(0, 9e9).devices}


def count(table):
    with reading() as file:
        return file.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 120), st.booleans()), min_size=1, max_size=4))
def test_however_writers_come_and_go_each_second_counts_once(lives):
    history_path().unlink(missing_ok=True)
    writes = []
    for start, seconds, gives_way in lives:
        writer, taken = Writer(gives_way), samples(NOON + start, seconds, held)
        writes += [(writer, taken[n : n + 15], n + 15 >= len(taken)) for n in range(0, len(taken), 15)]
    for writer, some, last in sorted(writes, key=lambda write: write[1][-1]["time"]):
        writer.write(some, last)
    watched_s = len({second for start, seconds, _ in lives for second in range(start, start + seconds)})
    _, (device,), (user,) = read_usage(NOON, NOON + HOUR)
    assert (device["recorded_s"], user["held_s"]) == (watched_s, watched_s)
    assert device["energy_j"] == approx(100 * watched_s)


def test_a_screen_meters_only_the_cards_that_the_recorder_lacks_until_that_ends(monkeypatch):
    metered, add = [], Cutter.add
    screen, taken = Writer(gives_way=True), samples(NOON, 90, lambda _: [card(0), card(1)])
    record(NOON, 20)
    monkeypatch.setattr(
        Cutter, "add", lambda self, each: metered.append(each.device["id"]) or add(self, each)
    )
    screen.write(taken[:31])
    assert set(metered) == {"nvidia:1"}
    screen.write(taken[31:61])
    assert recorded_s() == {"nvidia:0": 60, "nvidia:1": 60}


@pytest.mark.parametrize("phase", range(10))
def test_thinning_does_not_alias(phase):
    kept = Keeper()
    for each in samples(
        NOON, 60, lambda second: [card(load=100 * ((round(second * 10) + phase) % 10 < 2))], 0.1
    ):
        kept.add(each)
    assert len(kept._samples) < 200
    kept.close(30)
    assert columns(NOON, 60, 1)[0][:2] == approx((20, 100), abs=2)


@pytest.mark.slow
def test_a_disk_that_hangs_holds_up_neither_add_nor_close(monkeypatch):
    entered, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(keeper, "WRITE_EVERY_S", 0.01)
    monkeypatch.setattr(Writer, "write", lambda *_: entered.set() or freed.wait(600))
    kept = Keeper()
    kept.add(sample(NOON, card()))
    entered.wait()
    for each in samples(NOON + 1, 2000):
        kept.add(each)
    kept.close()
    assert kept._thread.is_alive() and len(kept._samples) < 1000
    freed.set()
    kept.close(30)  # or its last write would land in the next test's history


def test_a_fault_is_told_and_what_was_refused_goes_in_later(home, monkeypatch):
    monkeypatch.setattr(keeper, "WRITE_EVERY_S", 0.01)
    home.write_text("in the way")
    with closing(Keeper()) as kept:
        for each in samples(NOON, 10):
            kept.add(each)
        assert "set ACCELMON_HOME" in eventually(lambda: kept.fault)
        home.unlink()
        eventually(lambda: kept.has_written and not kept.fault)
    eventually(lambda: recorded_s() == {"nvidia:0": 10}, 5)


def test_another_machines_readings_are_refused():
    kept = Keeper()
    for each in samples(NOON, 5):
        kept.add(each | {"host": "far"})
    kept.close(30)
    assert "readings are of far" in kept.fault and not history_path().exists()


def test_hosts_that_share_a_home_have_a_file_each(monkeypatch):
    monkeypatch.setattr("accelmon.common.machine._mac_id", lambda: None)
    for name, seconds in (("a", 5), ("../b", 9)):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        record(NOON + 60 * seconds, seconds)
        assert recorded_s() == {"nvidia:0": seconds}
    assert len(list(history_path().parent.iterdir())) == 2


@posix_only
def test_only_its_owner_can_read_it_or_its_journal():
    before = os.umask(0)
    try:
        history_path().parent.mkdir(parents=True)
        record(NOON, 5)
        history_path().chmod(0o666)
        with writing() as file:
            file.execute("DELETE FROM cells")
            paths = history_path().parent, history_path(), history_path(".sqlite-journal")
            assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600]
    finally:
        os.umask(before)


def cut_cells():
    with writing() as file:
        file.execute("UPDATE cells SET figures = x'00'")


@pytest.mark.parametrize(
    ("harm", "aside"),
    [
        (lambda: history_path().unlink(), False),
        (lambda: history_path().write_bytes(b"rubbish" * 999), True),
        (lambda: os.truncate(history_path(), 5000), True),
        (cut_cells, True),
    ],
    ids=["deleted", "overwritten", "cut short", "bad cells"],
)
def test_a_file_that_is_harmed_meanwhile_is_begun_again(harm, aside):
    writer, taken = Writer(gives_way=False), samples(NOON, 30)
    writer.write(taken[:11])
    harm()
    writer.write(taken[11:])
    assert recorded_s() == {"nvidia:0": 20}
    assert history_path(".damaged").exists() == bool(writer.note) == aside


def test_a_newer_format_is_left_alone():
    record(NOON, 5)
    with closing(sqlite3.connect(history_path())) as file:
        file.execute("PRAGMA user_version = 99")
    before = history_path().read_bytes()
    for attempt in (lambda: record(NOON + 9, 5), recorded_s):
        with pytest.raises(NewerFormatError, match=r"format 99.*upgrade accelmon"):
            attempt()
    assert history_path().read_bytes() == before


def test_a_locked_file_is_not_taken_for_a_damaged_one(monkeypatch):
    monkeypatch.setattr(database, "_LOCK_TIMEOUT_S", 0.01)
    record(NOON, 5)
    with writing(), pytest.raises(StoreError, match="locked"):
        record(NOON + 9, 5)
    assert recorded_s() == {"nvidia:0": 5}


@pytest.mark.parametrize("wrong", [1000, NOON + 3650 * DAY], ids=["far back", "far forward"])
def test_a_wrong_clock_wipes_nothing(wrong):
    for start in (NOON, wrong, wrong + HOUR, NOON + HOUR):
        record(start, 10, held)
    assert columns(NOON, 5, 2) == columns(NOON + HOUR, 5, 2) == [(50, 50, 5)] * 2
    assert read_usage(NOON, NOON + DAY).users[0]["held_s"] == 20


def test_time_that_comes_round_again_is_not_counted_twice_and_that_is_said():
    record(NOON, 300)
    writer = Writer(gives_way=False)
    writer.write(samples(NOON, 120, lambda _: [card(load=99)]))
    assert "set back" in writer.set_back and "3 min" in writer.set_back
    assert columns(NOON, HOUR, 1) == [(50, 50, 300)]
    writer.write(samples(NOON + 400, 10))
    assert not writer.set_back


def test_an_hour_that_ages_loses_detail_but_keeps_its_sums(monkeypatch):
    monkeypatch.setattr(ageing, "KEPT_HOURS", {5: 1, 60: 2})
    record(NOON, 120, lambda second: [card(load=second, processes=[process(load=int(second < 30))])])
    usage = read_usage(NOON, NOON + HOUR)
    assert usage.users[0]["idle_s"] == 60
    for hour, peaks in [(1, [60, 120]), (2, [120, 120])]:
        record(NOON + hour * HOUR, 5)
        assert [column and column.peak for column in columns(NOON, 5, 25)[::12]] == [*peaks, None]
        assert read_usage(NOON + 70, NOON + HOUR)[1:] == usage[1:]
    assert (count("held_minutes"), count("cells WHERE size = 5"), count("cells WHERE size = 60")) == (0, 1, 2)


@pytest.mark.slow
def test_old_days_go_altogether():
    for day in range(34):
        record(NOON + day * DAY, 5, lambda _, day=day: [card(processes=[process(user=f"u{day}")])])
    assert [bool(column) for column in columns(NOON, DAY, 34)] == [False] * 3 + [True] * 31
    assert read_holdings(0, 9e9)[0].user == "u3"
    tables = "hours", "users", "recorded", "cells WHERE size = 3600", "cells WHERE size = 300"
    assert [count(table) for table in tables] == [31] * 5
    assert count("held_hours") + count("held_minutes") == 31


def test_churn_is_bounded_and_costs_neither_the_long_holdings_nor_the_hours(monkeypatch):
    monkeypatch.setattr(ageing, "MOST_STRETCHES", 10)
    monkeypatch.setattr(storing, "MOST_USERS", 3)

    def cards(second):
        return [card(processes=[process(1), process(100 + second, f"user{second // 5}", load=0)])]

    record(NOON, 400, cards)
    assert count("holdings") <= 10 and count("users") == 3 and count("idlers") < 30
    assert read_holdings(NOON, NOON + 1)[0][1:] == ("ada", "job1", NOON, NOON + 400)
    users = read_usage(NOON, NOON + HOUR).users
    assert users[-1]["user"] is None and sum(row["held_s"] for row in users) == 800
