"""What holds for every format."""

import json
import re
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accelmon.telemetry.formats.detect import read_samples
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import all_devices
from tests.telemetry.formats.examples import AMD_METRIC, LAST, LOGS, own_sample, read

every_format = pytest.mark.parametrize("name", LOGS)


@every_format
def test_the_format_is_told_from_the_content(name):
    text, absent = LOGS[name]
    _, last = read(text)
    assert {key: last["devices"][-1][key] for key in LAST} == LAST | dict.fromkeys(absent)
    assert last["problems"] == []


@pytest.mark.slow
@every_format
def test_a_log_cut_anywhere_gives_no_wrong_number(name):
    text = LOGS[name][0]
    whole = read(text)
    for end in range(len(text)):
        samples = []
        with suppress(FormatError):
            samples.extend(read_samples(text[:end].splitlines(keepends=True)))
        # A cut in the first reading's last cell has nothing to be compared with.
        for sample, truth in list(zip(samples, whole, strict=False))[1:]:
            for device, true_device in zip(sample["devices"], truth["devices"], strict=True):
                assert all(device[key] in (None, true_device[key]) for key in LAST), text[:end]


def assert_read_or_refused(text):
    with suppress(FormatError):
        for sample in read_samples(text.splitlines(keepends=True)):
            json.dumps(sample, allow_nan=False)
            assert sample["time"] is None or 0 < sample["time"] < 1e10
            assert all(isinstance(device["id"], str) for device in all_devices(sample))


NASTY = [
    "",
    "\n",
    "\0",
    '"',
    ",",
    ";",
    "[",
    "{",
    "}",
    "<",
    "&#0;",
    "\\",
    "²",
    "٣",
    "\ud800",
    "-1",
    "nan",
    "1e999",
]
NASTY += ["9" * 5000, "99", "0", "N/A", "true", "null", "[]", "{}", "0000", "1,2,3", "1.2.3", "\r"]
edits = st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(NASTY) | st.text(max_size=4)), max_size=4)


@every_format
@given(edits)
def test_no_damage_raises_any_other_error(name, edits):
    tokens = re.findall(r"\w+|\W", LOGS[name][0])
    for place, replacement in edits:
        tokens[place % len(tokens)] = replacement
    assert_read_or_refused("".join(tokens))


@given(st.text())
def test_no_text_raises_any_other_error(text):
    assert_read_or_refused(text)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["value", "unit", "id"]), inner)
    ),
    max_leaves=4,
)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize(
    "record",
    [own_sample(1.7e9, processes=[{"pid": 1}]), {"gpu_data": [AMD_METRIC]}, {"card0": {"GPU use (%)": "1"}}],
)
@settings(max_examples=150)
@given(st.integers(0, 1000), json_values)
def test_no_json_of_another_shape_raises_any_other_error(record, place, value):
    record = json.loads(json.dumps(record))
    found = list(places(record))
    node, key = found[place % len(found)]
    node[key] = value
    assert_read_or_refused(json.dumps(record))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n \n", "empty"),
        ("2025/03/14 10:00:00.100, 143.77, 769\n", "header line is missing"),
        ("0, Card A, 12 %, 100 MiB\n", "header line is missing"),
        ("45 %\n", "header line is missing"),
        ("    0     50     40      -     10\n", "header lines, which start with #"),
        ("timestamp, power.draw [W]\n", "nvidia-smi's CSV, but holds no reading"),
        ("timestamp, power.draw [W], temperature.gpu\n1, 2\n3, 4\n", "Line 2 does not have the 3 cells"),
        ("timestamp, gpu_bus_id, pid, used_gpu_memory [MiB]\nx, y, 1, 2 MiB\n", "lists processes"),
        ("# gpu   pid  type    sm\n  0  77  C  5\n", "pmon"),
        ("==============NVSMI LOG==============\n", "nvidia-smi -q, but holds no reading"),
        ('{"loss": 0.5}\n', "JSON, but holds no reading"),
        ('{"schema": 2, "devices": []}\n', "newer accelmon"),
        ("NVIDIA-SMI has failed\n", "starts with 'NVIDIA-SMI has failed'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(FormatError, match=re.escape(cause)):
        read(text)


def endless(first, line):
    yield first
    while True:
        yield line


@pytest.mark.parametrize(
    ("lines", "limit"),
    [
        (["[" * 100_000], "limit of 200"),
        (['{"gpu": ' * 201], "limit of 200"),
        (endless("[\n", "[\n"), "limit of 200"),
        (endless("{\n", '"a": [\n'), "limit of 200"),
        (endless("<nvidia_smi_log>\n", "<gpu>\n"), "limit of 200"),
        (["<plist>" + "<array>" * 50_000], "limit of 200"),
        (endless("{\n", f'"a": "{"x" * 9999}",\n'), "limit of 8,388,608"),
        (endless("<plist>\n", "x" * 9999), "limit of 8,388,608"),
        (['<!DOCTYPE l [<!ENTITY a "b">]>\n', "<nvidia_smi_log>&a;</nvidia_smi_log>"], "XML entity"),
        ((f"{n}, 40\n" if n else "index, temperature.gpu\n" for n in count()), "limit of 10,000"),
        (endless("y\n", "y\n"), "no known format"),
    ],
)
def test_what_would_take_for_ever_is_refused_at_a_limit(lines, limit):
    with pytest.raises(FormatError, match=limit):
        next(read_samples(lines))
