"""A row in the table of metrics is all that it takes to show a reading."""

import pytest

from accelmon.reports.monitoring.readings import snapshot_blocks
from accelmon.telemetry.metrics import FOLDED, METRICS, TRACED
from accelmon.tui.state.watchlist import Watchlist
from tests.reports.made_up import drawn, readings
from tests.tui.scene import GIB, card, ended_job, main_screen, sample

pytestmark = pytest.mark.usefixtures("staged")

ONLY_IN_FULL = ("default_power_limit_w", "energy_counter_j")
# Those that the 8-card view has. Each that moves costs bytes to the terminal.
HEADLINE = {*TRACED, "memory_total_bytes", "power_limit_w"}


def value_of(metric, number):
    return number * GIB if metric.unit == "B" else number


def reporting(metric, number, cards=1):
    """Every other metric reads 11."""
    known = {key: value_of(each, number if each is metric else 11) for key, each in METRICS.items()}
    watchlist = Watchlist(0.5)
    watchlist.add(sample([card(index, **known) for index in range(cards)]))
    return watchlist


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS.values(), ids=list(METRICS))
async def test_a_devices_reading_is_shown(metric):
    watchlist = reporting(metric, 73)
    (latest,) = watchlist.latest.values()
    in_snapshot = "73" in drawn(snapshot_blocks(latest)[0], width=300).replace("EPYC 7763", "")
    async with main_screen(size=(240, 50), watchlist=watchlist) as scene:
        in_pane = "73" in await scene.settled()
        await scene.press("tab", "enter")
        await scene.see("read through")
        assert "73" in scene.dialog
    assert in_snapshot == (metric.key not in ONLY_IN_FULL)
    assert in_pane == (metric.key not in (*ONLY_IN_FULL, "max_clock_mhz"))  # which is a graph's ceiling


async def test_a_results_figures_are_shown():
    kept = {metric.folded: value_of(metric, 71 + place) for place, metric in enumerate(FOLDED)}
    ended_job(telemetry={"nvidia:0": readings(energy_j=None, **kept)})
    async with main_screen(size=(240, 50)) as scene:
        titles, row = (await scene.settled()).partition("Results")[2].splitlines()[1:3]
        await scene.press("shift+tab", "enter")
        await scene.see("the median of")
        dialog = " ".join(scene.dialog.replace("│", " ").split())
    for metric in FOLDED:
        text = metric.text(kept[metric.folded])
        assert metric.label in titles
        assert text in row
        assert f"{metric.fold} {metric.label} {text}" in dialog


async def test_eight_cards_show_only_their_headline_figures():
    others = {key: value_of(each, 73) for key, each in METRICS.items() if key not in HEADLINE}
    watchlist = Watchlist(0.5)
    watchlist.add(sample([card(n, 0, **others | {"uncorrected_errors": 0}) for n in range(8)]))
    async with main_screen(8, (160, 48), watchlist) as scene:
        text = await scene.settled()
    assert text.count("1980 MHz") == 8
    assert [word for word in ("73%", "73.0", " 73 ", "fan") if word in text] == []
