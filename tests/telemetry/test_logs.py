import csv
import gzip
import io
import re

import pytest

from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.logs import last_samples, read_log
from tests.telemetry.formats.examples import LOGS, NVIDIA_CSV, column, doubts, own_log, own_sample, read


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_log(path))

    return load


def windows(text):
    return text.replace("\n", "\r\n")


SAVED_AS = {
    "PowerShell": lambda text: windows(text).encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: windows(text).encode("utf-16-le"),
    "UTF-8 with a mark": lambda text: windows(text).encode("utf-8-sig"),
    "cmd.exe": lambda text: windows(text).encode("cp1252"),
    "title": lambda text: f"GPU log, run 3\n\n{text}\n\n",
    "blank lines": lambda text: text.replace("\n", "\n \n"),
    "no final line end": lambda text: text.rstrip("\n"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_reads_the_same_however_it_was_saved(load, name):
    text = LOGS[name][0]
    for way, save in SAVED_AS.items():
        assert load(save(text)) == read(text), way


def sheet(separator, decimal=".", quoting=csv.QUOTE_MINIMAL, padding=()):
    out = io.StringIO()
    rows = [line.split(", ") for line in NVIDIA_CSV.splitlines()]
    rows = [[re.sub(r"(?<=\d)\.", decimal, cell) for cell in row] + list(padding) for row in rows]
    rows.insert(3, [""] * len(rows[0]))
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        sheet(";", ","),
        "sep=;\n" + sheet(";", padding=["", ""]),
        sheet(",", ","),
        sheet("\t", ",", csv.QUOTE_ALL),
        re.sub(r"(?<=\d)\.", ",", NVIDIA_CSV),
        "".join(f'"{line}"\n' for line in NVIDIA_CSV.splitlines()),
        NVIDIA_CSV.replace(
            "\n2025/03/14 10:00:01.104", f"\n{NVIDIA_CSV.splitlines()[0]}\n2025/03/14 10:00:01.104"
        ),
    ],
)
def test_a_spreadsheets_csv_reads_the_same(load, text):
    assert load(text) == read(NVIDIA_CSV)


def test_a_time_that_a_spreadsheet_ruined_is_unknown_and_named(load):
    last = load(NVIDIA_CSV.replace("2025/03/14 10:", ""))[-1]
    assert (last["time"], column([last], "power_w")) == (None, [[150, 251.5]])
    assert "Line 2: '00:00.100'" in last["problems"][0]["message"]


@pytest.mark.parametrize("lost", [2, 8, 66])
def test_a_cut_log_ends_at_its_last_whole_reading_and_says_so(load, lost):
    (sample,) = load(NVIDIA_CSV[:-lost])
    assert (column([sample], "temperature_c"), doubts(sample)) == ([[40, 41]], ["log-cut"])


def test_a_log_appended_to_after_a_crash_goes_on(load):
    lines = own_log(own_sample(1.7e9 + second) for second in range(4)).splitlines(keepends=True)
    samples = load(lines[0] + lines[1][:100] + lines[2] + lines[3])
    assert [sample["time"] - 1.7e9 for sample in samples] == [0, 3]
    assert doubts(samples[-1]) == ["log-damaged"]


def test_the_last_reading_of_each_host(tmp_path):
    (tmp_path / "log").write_text(own_log(own_sample(1.7e9 + n, host) for n, host in enumerate("abab")))
    assert [(s["host"], s["time"] - 1.7e9) for s in last_samples(tmp_path / "log")] == [("a", 2), ("b", 3)]


def test_a_logged_process_is_never_taken_for_one_here(load):
    (sample,) = load(own_log([own_sample(1.7e9, processes=[{"pid": 1, "started": 5.0}], power_w="high")]))
    (device,) = sample["devices"]
    assert (device["processes"][0]["pid"], device["processes"][0]["started"], device["power_w"]) == (
        1,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04", "Save the sheet as CSV"),
        (b"x" * 3_000_000, "line 1 is over the limit of 2,097,152"),
        (gzip.compress(b"abc")[:12], "ends early"),
        (b"\x1f\x8b" + bytes(20), "Cannot read"),
    ],
    ids=["workbook", "endless", "cut gzip", "bad gzip"],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(load, content, cause):
    with pytest.raises(FormatError, match=cause):
        load(content)


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "none", tmp_path):
        with pytest.raises(FormatError, match=f"Cannot read {re.escape(str(path))}: "):
            next(read_log(path))
