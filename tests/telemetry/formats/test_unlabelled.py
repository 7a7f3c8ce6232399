"""Readings that lack a card. Each card's load is its number."""

from datetime import datetime, timedelta

import pytest

from tests.telemetry.formats.examples import column, doubts, readings, said

WHOLE = [0, 1, 2]


def stamp(turn, card=0):
    return datetime(2025, 3, 14) + timedelta(seconds=turn, milliseconds=4 * card)


def under_headers(rounds):
    return "".join("utilization.gpu [%]\n" + "".join(f"{card} %\n" for card in cards) for cards in rounds)


def under_dates(rounds):
    turns = (f"{stamp(n):%c}\n" + "".join(f"{card} %\n" for card in cards) for n, cards in enumerate(rounds))
    return "utilization.gpu [%]\n" + "".join(turns)


def stamped(rounds):
    rows = (f"{stamp(n, card):%Y/%m/%d %T.%f}, {card}\n" for n, cards in enumerate(rounds) for card in cards)
    return "timestamp, utilization.gpu [%]\n" + "".join(rows)


def by_model(rounds):
    rows = (f"{'AAB'[card]}, {card}\n" for cards in rounds for card in cards)
    return "name, utilization.gpu [%]\n" + "".join(rows)


@pytest.mark.parametrize("write", [under_headers, under_dates, stamped, by_model])
@pytest.mark.parametrize("before", [2, 100])
@pytest.mark.parametrize("short", [[0, 1], [1, 2], [2]])
def test_a_short_reading_is_left_out_and_shifts_no_other(write, before, short):
    samples = readings(write([*before * [WHOLE], short, *20 * [WHOLE]]))
    assert column(samples, "utilization_percent") == (before + 20) * [WHOLE]
    assert doubts(samples[-1]) == ["log-no-index", "log-damaged"]


@pytest.mark.parametrize("write", [under_headers, under_dates, stamped])
def test_a_card_that_stays_away_is_said_to_have_gone(write):
    rounds = [*100 * [WHOLE], *5 * [[0, 2]]]
    samples = readings(write(rounds))
    assert column(samples, "utilization_percent") == rounds
    assert "2 rows and not 3" in said(samples[-1])


@pytest.mark.parametrize("write", [under_headers, under_dates, stamped, by_model])
def test_a_short_last_reading_is_a_cut(write):
    samples = readings(write([*9 * [WHOLE], [0]]))
    assert (len(samples), doubts(samples[-1])) == (9, ["log-no-index", "log-cut"])


@pytest.mark.parametrize(
    ("timed", "rounds"),
    [(False, [WHOLE, [1, 2], [2], WHOLE]), (True, [[1, 2], WHOLE, WHOLE]), (False, 3 * [[2, 0]])],
)
def test_rows_with_an_index_stay_in_their_own_reading(timed, rounds):
    rows = (
        f"{stamp(n) if timed else 'P0'}, {card}, {n}\n" for n, cards in enumerate(rounds) for card in cards
    )
    samples = readings(f"{'timestamp' if timed else 'pstate'}, index, utilization.gpu\n{''.join(rows)}")
    assert column(samples, "utilization_percent") == [len(cards) * [n] for n, cards in enumerate(rounds)]


def test_a_short_reading_between_other_output_is_said_to_be_doubtful():
    processes = "pid, process_name\n77, python\n"
    samples = readings("".join(under_headers([cards]) + processes for cards in (WHOLE, [1, 2], WHOLE)))
    assert "From line 8, a reading has 2 rows and not 3" in said(samples[1])
