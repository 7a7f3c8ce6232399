import shlex
import shutil
import subprocess
import sys
import tempfile
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from accelmon.common.text import printable
from accelmon.tui.drawing.widths import steady
from tests.tui.monkey import monkeying
from tests.tui.scene import EMOJI, ended_job

names = st.text(sorted({*"".join(EMOJI), *"⛹♀学 │"})) | st.text()


@given(names.map(printable))
def test_it_is_as_wide_as_it_was_measured_and_nothing_in_it_joins(name):
    sent = steady(name)
    assert sum(map(cell_len, sent)) == cell_len(name)
    assert not {"\u200d", "\ufe0f"} & set(sent)


@given(names.map(printable))
def test_a_name_takes_no_hold_of_its_neighbours(name):
    assert cell_len(f"1{name}│") == cell_len(name) + 2


def test_letters_plain_emoji_and_escape_sequences_are_kept():
    text = "\x1b[1m学習 한국어 ภาษาไทย cafe\u0301 🚀\x1b[0m"
    assert steady(text) == text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_rows_with_emoji_end_at_the_edge_in_tmux():
    for place, name in enumerate(EMOJI):
        ended_job(name=f"{name} x{place}")
    program = ["env", "-u", "COLUMNS", "-u", "LINES", sys.executable, "-m", "accelmon"]
    program += ["--python", shutil.which("false")]  # so that no time goes on loading torch
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short

        def tmux(*arguments):
            command = ["env", "LC_ALL=C.UTF-8", "tmux", "-S", f"{folder}/s", "-f", "/dev/null", *arguments]
            return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

        def wait_for(condition):
            deadline = time.monotonic() + 60
            while not condition(text := tmux("capture-pane", "-p")):
                assert time.monotonic() < deadline, text
                time.sleep(0.1)

        def is_whole(text, sign, rows):
            """Each cell that tmux gives is measured alone, as tmux placed it."""
            widths = [sum(map(cell_len, line)) for line in text.splitlines() if sign in line]
            return widths == [150] * rows

        tmux("new-session", "-d", "-x", "150", "-y", "24", shlex.join(program))
        try:
            wait_for(lambda text: "x9" in text)
            tmux("send-keys", "BTab", "z", "End", "Up")
            wait_for(lambda text: is_whole(text, "TFLOP/s", len(EMOJI)) and "▸  2" in text)
            tmux("send-keys", "-l", "n" + "".join(EMOJI[:3]) + " typed")
            wait_for(lambda text: is_whole(text, "typed", 1))
        finally:
            tmux("kill-server")


@pytest.mark.slow
async def test_a_dialog_over_a_field_of_emoji_leaves_the_row_whole(staged, tmp_path):
    async with monkeying(tmp_path) as monkey:
        await monkey.send(["!ls", "enter", "!", "tab", "tab", f"\x1b[200~{''.join(EMOJI[:3]) * 8}\x1b[201~"])
        for _ in range(6):  # the dialog's edge falls on each cell of them
            await monkey.send(["home", "x", "ctrl+c"])
            await monkey.check_painting()
            assert len(monkey.app.screen_stack) == 3
            assert all(row[-1].bg != "default" for row in monkey.cells())
            await monkey.send(["escape"])
