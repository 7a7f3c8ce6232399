import asyncio
import itertools
import re

import pytest
from textual.geometry import Region

from accelmon.common.settings import Settings
from accelmon.tui.drawing.lines import width_of
from accelmon.tui.panes.pane import FAR
from accelmon.tui.screens.layout import arrange, needs_tabs
from tests.reports.made_up import command_details
from tests.tui.monkey import monkeying
from tests.tui.scene import (
    begin_job,
    card,
    ended_job,
    finish_case,
    holder,
    main_screen,
    sample,
    watchlist_of,
)

pytestmark = pytest.mark.usefixtures("staged")

WIDTHS = (20, 21, 33, 49, 57, 71, 72, 80, 99, 116, 161, 400)
HEIGHTS = (5, 6, 7, 9, 13, 19, 20, 24, 30, 31, 48, 120)


@pytest.mark.parametrize("focused", ["launcher", "devices", "processes", "job", "results"])
def test_panes_fill_the_screen_and_the_focused_one_is_among_them(focused):
    for width, height, processes, job in itertools.product(WIDTHS, range(4, 120), (0, 4, 99), (0, 3, FAR)):
        wanted = {"launcher": FAR, "devices": 24, "processes": processes, "job": job, "results": FAR}
        places = arrange(width, height, wanted, focused, needs_tabs(width, height))
        assert places[focused].height >= 3
        assert sum(region.area for region in places.values()) == width * height
        assert not any(a.overlaps(b) for a, b in itertools.combinations(places.values(), 2))


def test_what_has_no_room_is_not_shown():
    shown = [list(arrange(80, height, {"devices": FAR}, "devices", True)) for height in range(3)]
    assert shown == [[], ["tabs"], ["tabs", "devices"]]


@pytest.mark.slow
@pytest.mark.parametrize("cards", [0, 1, 8, 16])
async def test_every_pane_draws_exactly_the_size_that_it_is_given(cards):
    ended_job(name="学習")
    recorder = begin_job("学習.py", kind="exec")
    recorder.folder.log.write_text("損失 0.5\n" * 99, encoding="utf-8")
    watchlist = watchlist_of(cards, seconds=5)
    watchlist.add(sample([card(n, name="学習 " * 9, processes=[holder(n, "学" * 99)]) for n in range(cards)]))
    async with main_screen(cards, watchlist=watchlist) as scene:
        await scene.see("損失")
        sizes = [*itertools.product(WIDTHS, HEIGHTS), *((n, 3 + n % 29) for n in range(20, 130))]
        for pane, (width, height) in itertools.product(scene.screen.panes, sizes):
            patches = pane.patches(width, height)
            regions = [Region(*place) for place in patches]
            for place, lines in zip(regions, patches.values(), strict=True):
                assert [width_of(line) for line in lines] == [place.width] * place.height, (
                    pane,
                    width,
                    height,
                )
                assert Region(0, 0, width, height).contains_region(place), (pane, width, height)
            assert not any(a.overlaps(b) for a, b in itertools.combinations(regions, 2)), (
                pane,
                width,
                height,
            )


@pytest.mark.slow
async def test_resizing_gives_way_to_lines_and_then_tabs():
    async with main_screen(16, (400, 120)) as scene:
        assert (await scene.settled()).count("100% ") >= 17
        await scene.pilot.resize_terminal(100, 30)
        assert "nvidia:15" in await scene.settled()
        await scene.pilot.resize_terminal(20, 5)
        assert (await scene.settled()).split()[:2] == ["Wor", "Dev"]
        await scene.press("tab", "end")
        await scene.see("cpu")
        for key in ("question_mark", "ctrl+p", "v", "exclamation_mark", "enter"):
            await scene.press(key)
            assert scene.app.screen is not scene.screen
            await scene.settled()
            await scene.press("escape")


async def test_any_pane_can_be_zoomed():
    async with main_screen() as scene:
        await scene.press("z")
        for pane in scene.screen.panes:
            await scene.until(lambda pane=pane: pane.region.size == (120, 33))
            await scene.press("tab")
        await scene.press("escape")
        await scene.until(lambda: "Results arrive" in scene.text and "nvidia:0" in scene.text)


async def test_a_narrow_results_pane_cuts_the_case_to_keep_the_rate():
    ended_job()
    async with main_screen(size=(36, 10)) as scene:
        await scene.press("shift+tab", "shift+tab")
        await scene.see("matmul n… cuda:0 7.00 TFLOP/s")


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 2, 3])
async def test_a_frame_may_be_drawn_between_growing_and_the_new_layout(rows, tmp_path):
    async with monkeying(tmp_path) as monkey:
        for keys in (["tab"], ["?"]):
            await monkey.send((80, rows))
            await monkey.send(keys)
            await monkey.check_painting()
            await monkey.send((80, 24))
            while monkey.app.size.height != 24:
                await asyncio.sleep(0)
            await monkey.send("tick")
            await monkey.check_painting()


def busy_server(processes=3):
    watchlist = watchlist_of(4, seconds=2)
    holders = [holder(100 + n, f"job{n}.py") for n in range(processes)]
    watchlist.add(sample([card(0, processes=holders), *map(card, (1, 2, 3))]))
    return watchlist


async def test_the_monitor_gives_devices_and_processes_the_whole_screen(plans):
    async with main_screen(4, (80, 24), busy_server(30), Settings(monitor=True)) as scene:
        screen, text = scene.screen, await scene.settled()
        assert (screen.devices.region.size, screen.processes.region.size) == ((80, 12), (80, 11))
        assert "Workloads" not in text
        await scene.press("tab", "tab")
        assert screen.here is screen.devices
        await scene.press("M")
        await scene.see("Workloads")
        await scene.press("M")
        assert await scene.settled() == text


async def test_an_empty_pane_gives_its_rows_away():
    async with main_screen(4, (80, 24), busy_server(0)) as scene:
        await scene.settled()
        assert scene.screen.devices.region.height == 22
    ended_job()
    async with main_screen(4, (80, 24), busy_server()) as scene:
        text = await scene.settled()
        assert scene.screen.results.region.height == 4
    assert all(word in text for word in ("job2.py", "7.00 TFLOP/s", "nvidia:3"))


async def test_a_command_that_prints_nothing_takes_one_row():
    recorder = begin_job("train.py", kind="exec")
    async with main_screen(4, (160, 48), busy_server(0)) as scene:
        await scene.see("Job 1: train.py")
        assert scene.screen.job.region.height == 3
    recorder.end("done")


async def test_results_in_80_columns_keep_what_tells_them_apart():
    recorder = begin_job(cases=2)
    for place, kernel in enumerate(("naive", "tuned")):
        params = {"n": 4096, "batch": 16, "precision": "fp32", "kernel": kernel}
        finish_case(recorder, place, "opencl:0", workload="batched-matmul", params=params, flags=["noisy"])
    recorder.end("done")
    async with main_screen(size=(80, 24)) as scene:
        results = (await scene.settled()).partition("Results")[2]
    assert re.search("(?s)batched-matmul.* tuned .*batched-matmul.* naive ", results)


async def test_commands_in_80_columns_keep_their_names_and_lose_the_interpreters_folder():
    params = {"command": "/home/ada/.pyenv/versions/3.12.1/bin/python train.py"}
    for name in ("first", "second"):
        recorder = begin_job(kind="exec", name=name)
        finish_case(recorder, workload="exec", params=params, details=command_details())
        recorder.end("done")
    async with main_screen(size=(80, 24)) as scene:
        results = (await scene.settled()).partition("Results")[2]
    assert re.search("(?s)second: python train.*first: python train", results)
