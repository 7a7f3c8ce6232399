import threading
import time
import tracemalloc
from itertools import islice

import pytest

from accelmon.telemetry.formats.values import FormatError
from accelmon.tui.playback.player import Replay
from tests.rigs.processes import eventually
from tests.telemetry.formats.examples import ROCM_JSON, own_log, own_sample

START = 1.7e9


@pytest.fixture
def play(tmp_path):
    """Opens a log, paused and loaded. Given seconds, it has a reading at each, whose power is that second."""
    opened = []

    def play(content):
        if not isinstance(content, str):
            content = "timestamp, index, power.draw [W]\n" + "".join(
                f"{START + s}, 0, {s}\n" for s in content
            )
        (tmp_path / "log").write_text(content)
        opened.append(replay := Replay(tmp_path / "log"))
        replay.toggle_pause()
        eventually(lambda: replay.loaded)
        return replay

    yield play
    for replay in opened:
        replay.close()


def powers(replay, count):
    return [sample["devices"][0]["power_w"] for sample in islice(replay, count)]


def test_plays_in_order_and_no_faster_than_its_speed(play):
    replay = play(range(21))
    replay.set_speed(100)
    replay.seek(0)
    began = time.monotonic()
    replay.toggle_pause()
    assert powers(replay, 21) == list(range(21))
    assert time.monotonic() - began >= 0.2


def test_a_seek_gives_what_led_up_to_the_position_even_when_paused(play):
    replay = play(range(5000))
    replay.lead_in_s = 3
    for count, position in enumerate((4321.5, 17, 4999, 2500), start=1):
        replay.seek(position)
        assert powers(replay, 3) == [int(position) - 2, int(position) - 1, int(position)]
        assert (replay.seeks, replay.position_s) == (count, position)


def test_paused_it_gives_nothing_until_closed(play):
    replay = play([0, 0.01, 0.02])
    replay.seek(0)
    threading.Timer(0.3, replay.close).start()
    assert powers(replay, 3) == [0]


def test_it_stops_at_the_end_and_can_start_again(play):
    replay = play([0, 0.01])
    replay.toggle_pause()
    seen = []
    reader = threading.Thread(target=lambda: seen.extend(powers(replay, 4)))
    reader.start()
    eventually(lambda: replay.ended)
    assert replay.paused
    replay.toggle_pause()
    reader.join()
    assert seen == [0, 0.01, 0, 0.01]


@pytest.mark.timeout(60)
def test_a_break_in_the_log_is_not_sat_through(play, monkeypatch):
    monkeypatch.setattr("accelmon.tui.playback.player._LONGEST_WAIT_S", 0.05)
    replay = play([0, 9000])
    replay.toggle_pause()
    assert powers(replay, 2) == [0, 9000]


def test_a_log_with_no_clock_has_a_second_for_each_reading(play):
    replay = play(ROCM_JSON)
    replay.seek(99)
    assert [sample["time"] for sample in islice(replay, 2)] == [0, 1]
    assert not replay.summary.has_clock


def test_a_log_that_breaks_part_way_keeps_what_came_before(play):
    replay = play(own_log([own_sample(START), own_sample(START + 1)]) + "x" * 3_000_000)
    assert (replay.summary.count, "over the limit" in replay.fault) == (2, True)


def test_a_bad_file_is_refused_before_anything_plays(play):
    with pytest.raises(FormatError, match="no known format"):
        play("hello")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_log(play):
    def held_bytes(count):
        tracemalloc.start()
        play(range(count))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held

    play(range(3000))  # fills the caches of cells
    assert held_bytes(3000) < held_bytes(10) + 1_000_000  # the samples themselves are over 3 MB
