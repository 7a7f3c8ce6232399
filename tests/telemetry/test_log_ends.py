"""The last reading from a log's two ends is the one that reading all of it gives."""

import time

import pytest

from accelmon.telemetry import log_ends
from accelmon.telemetry.log_ends import from_the_ends
from accelmon.telemetry.logs import last_samples, read_log
from tests.telemetry.formats.examples import LOGS, NVIDIA_TABLE, column, own_log, own_sample

START = 1_741_946_400
HEADER = "timestamp, index, utilization.gpu [%], temperature.gpu\n"


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr(log_ends, "LONG_BYTES", 50_000)
    monkeypatch.setattr(log_ends, "_LEAST_END_BYTES", 3000)
    monkeypatch.setattr(log_ends, "_CHUNK_BYTES", 1000)

    def save(text):
        (tmp_path / "log").write_text(text, encoding="utf-8")
        return tmp_path / "log"

    return save


def whole(path, columns=None):
    return list({sample["host"]: sample for sample in read_log(path, columns)}.values())


def stamp(second):
    return time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(START + second))


def rows(first, last, label=str):
    return "".join(
        f"{stamp(n)}.00{card}, {label(card)}, {n % 90}, {card}\n"
        for n in range(first, last)
        for card in range(3)
    )


def hosts(names, first, last):
    return own_log(own_sample(START + n, name, power_w=n) for n in range(first, last) for name in names)


@pytest.mark.parametrize("name", [name for name in LOGS if "powermetrics" not in name])
def test_each_format_is_read_from_its_ends(save, name):
    text = LOGS[name][0]
    path = save(text * max(100, 60_000 // len(text)))
    assert from_the_ends(path, None) == whole(path)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (HEADER + rows(0, 900), None),
        (HEADER + rows(0, 900)[:-9], None),
        (HEADER + rows(0, 400) + HEADER + rows(400, 900), None),
        (NVIDIA_TABLE + HEADER + rows(0, 900), None),
        (HEADER.replace("index", "uuid") + rows(0, 900, "GPU-{}".format), None),
        (HEADER.replace("index", "name") + rows(0, 900, lambda card: "A"), None),
        (rows(0, 900), "timestamp,index,utilization.gpu,temperature.gpu"),
        (hosts("ab", 0, 200)[:-40], None),
        ("name, utilization.gpu\n" + 3001 * "A, 1\nA, 2\nA, 3\nB, 4\n", None),
    ],
    ids=[
        "plain",
        "cut",
        "restarted",
        "table first",
        "UUIDs",
        "no index",
        "--columns",
        "two hosts",
        "unlike cards",
    ],
)
def test_a_loop_is_read_from_its_ends(save, text, columns):
    path = save(text)
    assert from_the_ends(path, columns) == whole(path, columns)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + rows(0, 400) + "timestamp, index, temperature.gpu, fan.speed\n" + rows(400, 900),
        HEADER + rows(0, 898) + "2025/03/14, 1\n" + rows(898, 900),
        "#Time gpu pwr\n" + "".join(f"{n % 24:02}:00:00 0 50\n" for n in range(5000)),
        hosts("ab", 0, 40) + hosts("a", 40, 300),
        hosts("a", 0, 150) + hosts("b", 150, 200) + hosts("a", 200, 350),
    ],
    ids=["new columns", "damaged end", "no date", "a host leaves", "a host visits"],
)
def test_what_the_ends_cannot_tell_is_read_whole(save, text):
    path = save(text)
    assert last_samples(path) == whole(path)


def test_the_middle_is_not_parsed(save):
    path = save(HEADER + rows(0, 400) + "2025/03/14, 1\n" + rows(400, 900))
    (last,) = last_samples(path)
    assert (column([last], "utilization_percent"), last["problems"]) == ([[89, 89, 89]], [])
    assert whole(path)[0]["problems"]
