import re
import time

import pytest

from accelmon.telemetry.logs import read_log
from tests.telemetry.formats.examples import NVIDIA_CSV, ROCM_JSON


def test_with_no_terminal_it_prints_the_summary(accelmon, tmp_path):
    (tmp_path / "log.csv").write_text(NVIDIA_CSV)
    printed = accelmon("replay", tmp_path / "log.csv").stdout
    assert "log.csv: 2 readings over 0:01, from 2025-03-14 10:00:00" in printed
    assert re.search(r"nvidia:1 +Card B +58.5% +97% +2.93 GiB +66°C +156 W +156 J", printed)


def test_a_log_with_no_clock_has_no_energy(accelmon):
    printed = accelmon("replay", "-", input=ROCM_JSON).stdout
    assert re.search(r"252 W +-\n", printed)
    assert "no clock" in printed


def test_a_log_that_cannot_be_read_fails_with_the_cause(accelmon):
    assert "header line is missing" in accelmon("replay", "-", input="1, 2, 3\n", status=1).stderr


def test_columns_name_a_log_with_no_header(accelmon):
    log, columns = "1741946400, 100\n1741946402, 300\n", ("--columns", "timestamp,power.draw")
    assert "400 J" in accelmon("replay", "-", *columns, input=log).stdout
    assert '"power_w": 300' in accelmon("snapshot", "--json", "--from", "-", *columns, input=log).stdout
    assert "--from" in accelmon("snapshot", *columns, status=2).stderr


def test_the_summary_tells_all_that_is_left_out_or_has_no_time(accelmon):
    others = "pid, process_name\n7, python\n# gpu pid type sm\n 0 7 C 5\n"
    printed = accelmon("replay", "-", input=ROCM_JSON + NVIDIA_CSV + others).stdout
    for words in ("no time for 2 of", "mixes formats", "lists processes", "pmon"):
        assert words in " ".join(printed.split())


@pytest.mark.slow
@pytest.mark.parametrize("form", [["--json"], ["--csv"], []])
def test_what_watch_prints_is_read_back(accelmon, simulate, tmp_path, form):
    card = simulate(nvidia=2).nvidia[1]
    card.constant(64)
    card.set(memory_used=3 * 2**30)
    (tmp_path / "log").write_text(accelmon("watch", "--count", 3, "--interval", 0.1, *form).stdout)
    samples = list(read_log(tmp_path / "log"))
    assert [sample["devices"][1]["utilization_percent"] for sample in samples] == [64] * 3
    assert samples[-1]["devices"][1]["memory_used_bytes"] == 3 * 2**30
    assert samples[-1]["cpu"]["memory_total_bytes"] > 0
    assert samples[-1]["problems"] == []
    assert time.time() - 100 < samples[0]["time"] < samples[-1]["time"] < time.time()
