import pytest
from rich.console import Console

from accelmon.reports.monitoring.processes import process_blocks, short_command, wasted_s
from accelmon.reports.monitoring.users import totals
from accelmon.telemetry.formats import own_json
from tests.tui.scene import GIB, card, holder, sample


def printed(reading, width):
    console = Console(width=width)
    with console.capture() as capture:
        console.print(*process_blocks(reading))
    return capture.get().splitlines()[1:]


@pytest.mark.parametrize(
    ("command", "short"),
    [
        ("/root/.pyenv/versions/3.11/bin/python train.py /data/python", "python train.py /data/python"),
        (".venv/bin/python3.13t -m vllm", "python3.13t -m vllm"),
        (
            "/home/a b/My Envs/x/bin/python3 run.py --with /usr/bin/python",
            "python3 run.py --with /usr/bin/python",
        ),
        (r"C:\Program Files\Python 3.12\python.exe C:\work\a.py", r"python.exe C:\work\a.py"),
        ("/opt/env/bin/python /opt/env/bin/torchrun a.py", "python torchrun a.py"),
        ("/usr/bin/time /opt/bin/python a.py", None),
        ("/usr/bin/env venv/bin/python a.py", None),
        ("/opt/serve --python venv/bin/python", None),
        (r"C:\tools\run.exe envs\python.exe", None),
        ("/opt/python/bin/pythonic", None),
    ],
)
def test_the_interpreters_folder_is_dropped(command, short):
    assert short_command(command) == (short or command)


@pytest.mark.parametrize(
    "change",
    [{"idle_s": 299}, {"idle_s": None}, {"kind": "graphics"}, {"kind": "mps-server"}, {"memory_bytes": 0}],
)
def test_only_a_hog_is_called_idle(change):
    hog = holder(1, "python", idle_s=300)
    assert (wasted_s(hog), wasted_s(hog | change)) == (300, None)


@pytest.mark.parametrize("width", [72, 80, 156])
def test_a_row_is_one_line_and_the_command_takes_the_rest(width):
    known = {"age_s": 15000, "host_memory_bytes": 21 * GIB, "idle_s": 21600, "slurm_job": "4812"}
    reading = sample([card(0, processes=[holder(7, "/v/bin/python train.py " + "x" * 200, **known)])])
    titles, row = printed(reading, width)
    assert len(row) == width
    assert "Slurm" in titles
    assert all(text in row for text in ("4.2 h", "21.0", "idle 6 h", "4812", "  python train"))


def test_terse_rows_still_tell_two_makes_apart():
    cards = [card(0, processes=[holder(7, "x" * 99)]), card(1) | {"id": "amd:0"}]
    assert "nvidia:0" in printed(sample(cards), 60)[1]
    assert "nvidia:0" not in printed(sample(cards[:1]), 60)[1]


def test_a_sample_from_before_these_keys_is_shown():
    old = sample([card(0, processes=[{"pid": 7, "user": "ada", "command": "train", "memory_bytes": GIB}])])
    assert printed(own_json.sample(old), 80)[1].split() == ["7", "ada", "nvidia:0", "1.00", "GiB", "train"]


def test_totals_count_a_process_once_and_say_what_is_unknown():
    both = holder(1, "a", host_memory_bytes=GIB, cpu_percent=100)
    held = [("here", "0", both), ("here", "1", both | {"idle_s": 999}), ("there", "0", both)]
    held += [("here", "0", holder(2, "b")), ("here", "0", holder(3, "c", None) | {"memory_bytes": None})]
    ada, unknown = totals(held)
    assert (ada.processes, ada.devices, ada.cpu.known) == (3, 3, 200)
    sums = (ada.memory, ada.idle_memory, ada.host_memory, unknown.memory)
    assert [each.text() for each in sums] == ["8.00 GiB", "2.00 GiB", "2.00 GiB+", "-"]
