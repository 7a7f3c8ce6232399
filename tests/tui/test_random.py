"""Random keys, clicks and sizes. `ACCELMON_SEEDS=100-199` tries other seeds."""

import asyncio
import os

import pytest

from tests.tui.monkey import assert_same, monkeying, random_bursts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("staged")]

FIRST, LAST = map(int, os.environ.get("ACCELMON_SEEDS", "0-3").split("-"))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
async def test_nothing_crashes_and_what_is_painted_is_a_full_redraw(seed, tmp_path):
    async with monkeying(tmp_path) as monkey:
        for count, burst in enumerate(random_bursts(seed, 120)):
            await monkey.send(burst)
            for _ in range(count * 7 % 20):  # so that the next finds this one at any stage
                await asyncio.sleep(0)
            if count % 3 == 2:
                await monkey.check_painting()


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
async def test_a_burst_does_what_its_keys_do_slowly(seed, tmp_path):
    bursts, pictures = list(random_bursts(-seed, 20)), []
    async with monkeying(tmp_path / "slowly") as slow:
        for burst in bursts:
            await slow.send(burst, slowly=True)
            await slow.quiet()
            pictures.append(slow.cells())
    async with monkeying(tmp_path / "at once", lag_s=0.02) as fast:
        for burst, picture in zip(bursts, pictures, strict=True):
            print(burst)
            await fast.send(burst)
            await fast.quiet()
            assert_same(picture, fast.cells())
    assert fast.deeds == slow.deeds
