"""Tells the format from the content, and reads it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from accelmon.telemetry.formats import (
    amd_smi,
    ioreg,
    nvidia_csv,
    nvidia_dmon,
    nvidia_table,
    nvidia_xml,
    own_json,
    own_tables,
    powermetrics,
    rocm_smi,
)
from accelmon.telemetry.formats.documents import JSON_START, json_depth, json_objects, plists, refuse_entities
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import samples_from_rows
from accelmon.telemetry.formats.values import CutShort, FormatError
from accelmon.telemetry.sample import Device, Sample

MAX_PREAMBLE = 10_000  # lines, or JSON objects, before the first that a tool wrote

_HINTING_LINES = 10
_KNOWN = (
    "accelmon reads its own `watch`, and the output of nvidia-smi, rocm-smi, amd-smi, powermetrics and ioreg."
)
_NO_HEADER = (
    "its header line is missing, so its columns cannot be told. Put the names of the fields on the first "
    "line, such as `timestamp, power.draw, memory.used`, or log without `noheader`."
)
_HINTS = (
    (re.compile(r"=+NVSMI LOG=+"), "it is the text of `nvidia-smi -q`. Log with `nvidia-smi -q -x` instead."),
    (re.compile(r"\s*#.{0,30}\bgpu\s+pid\b"), "it is `nvidia-smi pmon`, which lists processes. Use dmon."),
    (re.compile(r"GPU: \d+$"), "it is amd-smi's plain text. Log with --json instead."),
    (re.compile(r"[^,;]*[,;] ?\d[\d.]*(?: ?\w*%?)(?:[,;]|$)|\d[\d.]*(?: %| MiB| W)?(?:,|$)"), _NO_HEADER),
    (re.compile(r"(?:\s+(?:[\d:]+|-)){4}"), "its header lines, which start with #, are missing."),
)


def _read_json(lines: Lines) -> Iterator[Sample]:
    records = json_objects(lines)
    for first in islice(records, MAX_PREAMBLE):
        rest = chain([first], records)
        if "schema" in first and "devices" in first:
            for sample in filter(None, map(own_json.sample, rest)):
                sample["problems"] += lines.notes()
                yield sample
        elif "gpu" in first or "gpu_data" in first:
            rows = (row for record in rest for row in amd_smi.json_rows(record, lines))
            yield from samples_from_rows(rows, lines)
        elif rocm_smi.json_devices(first):
            for devices in filter(None, map(rocm_smi.json_devices, rest)):
                yield lines.sample(devices, lines.take_time())


def _read_plists(lines: Lines) -> Iterator[Sample]:
    clock = powermetrics.Clock()
    for document in plists(lines):
        nodes: list[Any] = document if isinstance(document, list) else [document]
        if devices := ioreg.devices(nodes):
            yield lines.sample(devices, lines.take_time())
        elif isinstance(document, dict) and (sample := powermetrics.plist_sample(document, clock, lines)):
            yield sample


# What a format is called, how one of its lines gives it away, and its reader, which starts at that line.
_FORMATS: tuple[tuple[str, Callable[[str], object], Callable[[Lines], Iterator[Sample]]], ...] = (
    ("nvidia-smi's XML", lambda line: f"<{nvidia_xml.ROOT}" in line, nvidia_xml.read),
    ("a property list", lambda line: "<plist" in line, _read_plists),
    ("ioreg's text", ioreg.is_start, ioreg.read_text),
    ("JSON", JSON_START.search, _read_json),
    ("accelmon's CSV", own_tables.is_csv_header, own_tables.read_csv),
    ("accelmon's text", own_tables.is_plain_header, own_tables.read_plain),
    ("nvidia-smi dmon", nvidia_dmon.is_header, nvidia_dmon.read),
    ("nvidia-smi's table", nvidia_table.is_title, nvidia_table.read),
    ("nvidia-smi's CSV", nvidia_csv.is_header, nvidia_csv.read),
    ("rocm-smi's CSV", rocm_smi.is_csv_header, rocm_smi.read_csv),
    ("rocm-smi's table", rocm_smi.is_table_header, rocm_smi.read_table),
    ("rocm-smi's text", rocm_smi.is_listing, rocm_smi.read_listing),
    ("amd-smi's CSV", amd_smi.is_csv_header, amd_smi.read_csv),
    ("amd-smi's table", amd_smi.is_table_header, amd_smi.read_table),
    ("powermetrics' text", powermetrics.is_sample_start, powermetrics.read_text),
)


def _find_format(lines: Lines) -> tuple[str, Callable[[Lines], Iterator[Sample]]]:
    first = hint = None
    depth = 0
    for line in islice(lines, MAX_PREAMBLE):
        refuse_entities(line, lines)
        for name, gives_away, read in _FORMATS:
            if gives_away(line):
                lines.put_back(line)
                return name, read
        depth = json_depth(line, depth, lines) if not line.strip("[] ") else 0
        first = first or line.strip()[:120]
        if not hint and lines.number <= _HINTING_LINES:
            hint = next((hint for pattern, hint in _HINTS if pattern.match(line[:200])), None)
    if first is None:
        raise FormatError("it is empty.")
    raise FormatError(hint or f"it is in no known format: it starts with {first!r}. {_KNOWN}")


def read_samples(source: Iterable[str]) -> Iterator[Sample]:
    """At least one sample, each as soon as its lines are in, or a FormatError."""
    lines = Lines(source)
    name, read = _find_format(lines)
    told = None
    for sample in read(lines):
        told = len(lines.notes())
        yield sample
    untold = " ".join(problem["message"] for problem in lines.notes()[told:])
    if told is None:
        raise FormatError(f"it looks like {name}, but holds no reading of a GPU. {untold}".rstrip())
    if untold:
        raise CutShort(untold)


def read_devices(output: str) -> list[Device]:
    """The devices in what one run of a tool printed."""
    return next(read_samples(f"{line}\n" for line in output.split("\n")))["devices"]
