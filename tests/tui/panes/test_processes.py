import pytest

from accelmon.tui.drawing.painting import composed
from accelmon.tui.panes.processes import ProcessesPane
from accelmon.tui.screens.monitor import MonitorScreen
from accelmon.tui.state.watchlist import Watchlist
from tests.tui.scene import GIB, card, holder, sample, showing

TRAIN = "/root/.pyenv/versions/3.11/bin/python train.py " + "--flag value " * 30 + "--last [b]one"


def server(**cpu):
    ada = holder(2318841, TRAIN, gib=61, age_s=15000, host_memory_bytes=21 * GIB, slurm_job="4812")
    hog = holder(40112, "python -m ipykernel", "bogdanov", 38, age_s=3e5, host_memory_bytes=GIB, idle_s=21600)
    reading = sample([card(0, processes=[ada]), card(1, processes=[hog, holder(901, "Xorg", "root")])])
    reading["cpu"] |= cpu
    return watching(reading)


def watching(*readings):
    watchlist = Watchlist(0.5)
    for reading in readings:
        watchlist.add(reading)
    return watchlist


def pane_of(watchlist):
    pane = ProcessesPane(watchlist.label)
    pane.take(watchlist.devices)
    return pane


def drawn(pane, width, height=None):
    height = height or pane.wanted_height(width)
    lines = composed(pane.patches(width, height), width, height)
    return ["".join(text for text, _ in line) for line in lines]


def pids(pane):
    return [int(line.split()[1]) for line in drawn(pane, 160)[2:-2]]


@pytest.mark.parametrize("width", [72, 76, 80, 160])
def test_what_matters_is_in_sight_at_every_usual_width(width):
    pane = pane_of(server(load_average=12.34, swap_used_bytes=GIB, swap_total_bytes=8 * GIB))
    border, _, ada, hog, _, totals, _ = drawn(pane, width)
    assert "load avg 12.3 · swap 1.00 GiB" in border
    assert all(text in ada for text in ("61.0", "21.0", "4.2 h", " python train.py"))
    assert "… │" in ada or "…  │" in ada
    assert "idle 6 h" in hog
    assert "ada 61.0 GiB · bogdanov 38.0 GiB idle · root 2.00 GiB" in totals


def test_the_border_gives_no_load_that_is_unknown_or_one_hosts_of_many():
    here, there = sample([card(0)]), sample([card(0)], host="other")
    assert "load" not in drawn(pane_of(watching(here)), 100, 5)[0]
    here["cpu"]["load_average"] = there["cpu"]["load_average"] = 3
    assert "load" in drawn(pane_of(watching(here)), 100, 5)[0]
    assert "load" not in drawn(pane_of(watching(here, there)), 100, 5)[0]


def test_of_a_crowd_only_the_rows_in_view_are_made_and_the_totals_stay():
    crowd = [holder(pid, "train", f"user{pid % 40}") for pid in range(2000)]
    pane, asked = pane_of(watching(sample([card(0, processes=crowd)]))), []
    pane.job_of = asked.append
    *_, totals, foot = drawn(pane, 80, 10)
    assert (len(asked), "1-6 of 2000" in foot) == (6, True)
    assert "user0 100 GiB · user1 100 GiB · user10 100 GiB · user11 100 GiB · 36 more" in totals
    assert (pane.row_at(5, 6), pane.row_at(5, 7)) == (5, None)


@pytest.mark.parametrize(
    ("order", "expected"),
    [("idle", [40112, 2318841, 901]), ("host memory", [2318841, 40112, 901]), ("age", [40112, 2318841, 901])],
)
def test_sorting_puts_the_most_first_and_the_unknown_last(order, expected):
    pane = pane_of(server())
    for _ in range(20):
        if f"by {order}" not in drawn(pane, 160)[0]:
            pane.action_sort()
    assert pids(pane) == expected
    pane.action_reverse()
    assert pids(pane) == expected[::-1] and pane.cursor == 0


async def filter_by(scene, words):
    await scene.press("slash")
    await scene.type(words)
    await scene.press("enter")


@pytest.mark.slow
async def test_filter_users_and_particulars(staged):
    watchlist = server()
    async with showing(MonitorScreen(watchlist), (100, 40)) as scene:
        await scene.press("tab", "u")
        assert "bogdanov 1 1 38.0 GiB 38.0 GiB 1.00 GiB" in " ".join(scene.dialog.split())
        await scene.press("escape")
        await filter_by(scene, "IDLE bog")
        await scene.see("/IDLE bog: 1 of 3")
        assert ("40112" in scene.text, "2318841" in scene.text) == (True, False)
        await filter_by(scene, "nobody")
        await scene.see("No process matches.")
        await filter_by(scene, "4812")
        await scene.press("i")
        assert all(text in scene.dialog for text in ("/root/.pyenv/", "[b]one", "Slurm job", "4.2 h"))
        watchlist.add(sample([card(0), card(1)]))
        await scene.see("It is no longer listed")
