import time

import pytest
from click.testing import CliRunner

from accelmon.cli.history import usage_command
from accelmon.common.errors import UsageError
from accelmon.history.usage import DeviceUsage, Period, UserUsage, read_usage
from accelmon.reports.blocks import Note
from accelmon.reports.monitoring.usage import usage_blocks
from tests.history.made_up import GIB, HOUR, NOON, card, process, record
from tests.test_docs import text_of


def usage_of(cards, seconds=300):
    record(NOON, seconds, cards)
    return read_usage(NOON, NOON + HOUR)


def text(usage):
    lines = []
    for block in usage_blocks(usage):
        rows = [[block]] if isinstance(block, Note) else block.rows
        lines += [" | ".join(cell.text for cell in row) for row in rows]
    return "\n".join(lines)


def test_one_users_processes_are_one_holding_whose_memory_is_their_sum():
    def cards(second):
        first = process(1, load=0, memory=(5 if second == 100 else 3) * GIB)
        return [card(processes=[first, process(2, load=40, memory=(4 if second == 101 else 1) * GIB)])]

    (ada,) = usage_of(cards).users
    assert (ada["held_s"], ada["idle_s"], ada["peak_memory_bytes"]) == (300, 0, 7 * GIB)


@pytest.mark.parametrize(
    ("card_load", "own_load", "idle_s", "least_idle_s"),
    [
        (lambda _: 90, lambda _: 0, 300, 300),
        (lambda _: 0, lambda _: None, 300, 300),
        (lambda _: 0, lambda second: 50 * (second % 20 == 7), 0, 0),
        (lambda _: 0, lambda second: 50 * (second < 100), 180, 180),
        (lambda _: 90, lambda _: None, None, 0),
        (lambda _: None, lambda _: None, None, 0),
        (lambda second: 90 * (second < 100), lambda _: None, None, 180),
    ],
    ids=["beside a rival", "idle card", "pauses", "stops", "busy card", "no load", "busy for a while"],
)
def test_idle_time(card_load, own_load, idle_s, least_idle_s):
    usage = usage_of(
        lambda second: [card(load=card_load(second), processes=[process(load=own_load(second))])]
    )
    assert (usage.users[0]["idle_s"], usage.users[0]["least_idle_s"]) == (idle_s, least_idle_s)
    assert ("Idle time is not known" in text(usage)) == (idle_s is None)
    assert ("at least 0.05" in text(usage)) == (idle_s is None and least_idle_s > 0)


def test_what_is_unknown_is_null():
    usage = usage_of(
        lambda _: [card(power_w=None, processes=[process(1, None, memory=None), process(2, None)])]
    )
    assert [usage.users[0][key] for key in ("user", "peak_memory_bytes")] == [None, None]
    assert [usage.devices[0][key] for key in ("energy_j", "mean_power_w")] == [None, None]
    assert "(unknown) | nvidia:0 | 0.08 | - | -" in text(usage)


def test_it_says_what_the_figures_leave_out():
    def cards(second):
        hidden = card(1, load=100, memory_used_bytes=GIB)  # as in a container
        return [card(processes=None, power_w=100 if second <= 120 else None), hidden, card(2)]

    shown = text(usage_of(cards))
    assert "5 min of 60 min recorded (8%). The figures are of that time only." in shown
    assert "For 5 min, the driver did not say who held nvidia:0, nvidia:1." in shown
    assert "For 3 min, no energy is known of nvidia:0." in shown
    assert "nvidia:2 | Card | 0.08 | 8.33 Wh | 100 W" in shown


def test_only_the_period_counts():
    record(NOON, 300, lambda second: [card(processes=[process(memory=(9 if second < 99 else 1) * GIB)])])
    period, (device,), (ada,) = read_usage(NOON + 130, NOON + HOUR)
    assert (period["start"], period["recorded_s"], device["energy_j"]) == (NOON + 120, 180, 18000)
    assert (ada["held_s"], ada["peak_memory_bytes"]) == (180, GIB)
    assert "nothing was recorded. The history ends at" in text(read_usage(NOON + HOUR, NOON + 2 * HOUR))


def test_a_card_that_was_replaced_is_told_from_its_successor():
    shown = text(usage_of(lambda second: [card(uuid="GPU-old" if second < 99 else "GPU-new")]))
    assert "nvidia:0 (GPU-old)" in shown and "nvidia:0 (GPU-new)" in shown


@pytest.mark.parametrize("since", ["", "24", "-1h", "0h", "1y", "1M", "nanh", "9" * 999 + "d", "yesterday"])
def test_a_bad_since_is_refused(since):
    error = CliRunner().invoke(usage_command, ["--since", since]).exception
    assert isinstance(error, UsageError) and "such as 90m, 24h or 7d" in str(error)


@pytest.mark.parametrize("kind", [Period, UserUsage, DeviceUsage])
def test_every_key_is_described(kind):
    section = text_of("records.md").partition("## Usage")[2].partition("\n## ")[0]
    assert [key for key in kind.__annotations__ if f"`{key}`" not in section] == []


@pytest.mark.slow
def test_the_command(accelmon, home):
    assert "accelmon record --detach" in accelmon("usage", status=1).stderr
    assert not home.exists()
    record(time.time() - 2 * HOUR, 60, lambda _: [card(processes=[process(user="[red]ada", load=0)])])
    period, user, device = accelmon("usage", "--json").records
    assert (period["recorded_s"], user["idle_s"], device["energy_j"]) == (60, 60, 6000)
    assert "[red]ada" in accelmon("usage", "--since", "2.5h").stdout
    assert len(accelmon("usage", "--since", "90m", "--json").records) == 1
