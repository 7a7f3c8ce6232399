"""Tells the formats of a log from its content, and reads them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from typing import Any

from accelmon.telemetry.formats import (
    amd_smi,
    amd_table,
    ioreg,
    nvidia_csv,
    nvidia_dmon,
    nvidia_query,
    nvidia_table,
    nvidia_xml,
    own_json,
    own_tables,
    powermetrics,
    rocm_smi,
    unread,
)
from accelmon.telemetry.formats.documents import JSON_START, json_depth, json_objects, plists, refuse_entities
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.sections import Format, Sections
from accelmon.telemetry.formats.tables import header_cells, samples_from_rows
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import CutShort, FormatError
from accelmon.telemetry.sample import Device, Sample

MAX_PREAMBLE = 10_000  # lines, or JSON objects, before the first that a tool wrote

_HINTING_LINES = 10
_LONGEST_LINE = 400
_NO_HEADER = (
    "its header line is missing or is not one that accelmon knows, so its columns cannot be told. "
    + unread.NAME_COLUMNS
)
_HINTS = (
    (re.compile(r"[^,;]*[,;] ?\d[\d.]*(?: ?\w*%?)(?:[,;]|$)|\d[\d.]*(?: %| MiB| W)?(?:,|$)"), _NO_HEADER),
    (re.compile(r"(?:\s+(?:[\d:]+|-)){4}"), "its header lines, which start with #, are missing."),
)
# Other JSON, such as a training script's, is passed over like any line that it prints.
_GPU_JSON = re.compile(
    r'\{ ?"(?:schema|gpu_data|gpu|card\d+|system)":|"(?:card\d+": ?\{|devices": ?\[)|^\[$|^\[? {0,4}\{$'
)
_UNREAD_JSON = {
    "query_time": "gpustat",
    "rc6": "intel_gpu_top",
    "device_level": "xpu-smi",
    "gpu_util": "nvtop",
}


def _json_writer(record: dict[str, Any], lines: Lines) -> str | None:
    if "schema" in record and "devices" in record:
        return "accelmon"
    if "gpu" in record or "gpu_data" in record:
        return "amd-smi" if amd_smi.is_json(record) else None
    if rocm_smi.is_json(record):
        return "rocm-smi"
    for key in _UNREAD_JSON.keys() & record.keys():
        lines.leave_out(f"JSON like that of {_UNREAD_JSON[key]}, which accelmon does not read.")
    return None


def _tools_records(lines: Lines) -> Iterator[tuple[str, dict[str, Any]]]:
    found = False
    for count, record in enumerate(json_objects(lines)):
        if writer := _json_writer(record, lines):
            found = True
            yield writer, record
        elif not found and count == MAX_PREAMBLE:
            raise FormatError(f"it looks like JSON, but holds no reading of a GPU. {_said(lines)}".rstrip())


def _read_json(lines: Lines) -> Iterator[Sample]:
    for writer, pairs in groupby(_tools_records(lines), key=lambda pair: pair[0]):
        records = (record for _, record in pairs)
        if writer == "amd-smi":
            yield from samples_from_rows(
                (row for one in records for row in amd_smi.json_rows(one, lines)), lines
            )
            continue
        for record in records:
            if writer == "rocm-smi":
                time = parse_time(record.get("timestamp", record.get("time"))) or lines.take_time()
                yield lines.sample(rocm_smi.json_devices(record), time)
            elif sample := own_json.sample(record):
                sample["problems"] += lines.notes()
                yield sample
            else:
                lines.skip("is not a whole reading")


def _read_plists(lines: Lines) -> Iterator[Sample]:
    clock = powermetrics.Clock(lines)
    for document in plists(lines):
        nodes: list[Any] = document if isinstance(document, list) else [document]
        if devices := ioreg.devices(nodes):
            yield lines.sample(devices, lines.take_time())
        elif isinstance(document, dict) and (sample := powermetrics.plist_sample(document, clock, lines)):
            yield sample


def _starts(pattern: re.Pattern[str], line: str) -> object:
    return pattern.match(line[:_LONGEST_LINE])


_JSON = Format("JSON", _GPU_JSON.search, _read_json)
_UNREAD = [
    Format(name, partial(_starts, start), None, remedy=remedy) for name, start, remedy in unread.OUTPUTS
]
_FORMATS = (
    Format("nvidia-smi's XML", lambda line: f"<{nvidia_xml.ROOT}" in line, nvidia_xml.read),
    Format("a property list", lambda line: "<plist" in line, _read_plists),
    Format("ioreg's text", ioreg.is_start, ioreg.read_text, keeps=ioreg.is_property_line),
    _JSON,
    *_UNREAD,
    Format("accelmon's CSV", own_tables.is_csv_header, own_tables.read_csv, True),
    Format("accelmon's text", own_tables.is_plain_header, own_tables.read_plain, True),
    Format("nvidia-smi dmon", nvidia_dmon.is_header, nvidia_dmon.read, True),
    Format("nvidia-smi's table", nvidia_table.is_title, nvidia_table.read),
    Format("nvidia-smi -q", nvidia_query.is_start, nvidia_query.read),
    Format("nvidia-smi's CSV", nvidia_csv.is_header, nvidia_csv.read, True),
    Format("rocm-smi's CSV", rocm_smi.is_csv_header, rocm_smi.read_csv, True),
    Format("rocm-smi's table", rocm_smi.is_table_header, rocm_smi.read_table, True),
    Format("rocm-smi's text", rocm_smi.is_listing, rocm_smi.read_listing),
    Format("amd-smi's CSV", amd_smi.is_csv_header, amd_smi.read_csv, True),
    Format("amd-smi's table", amd_table.is_title, amd_table.read),
    Format("amd-smi monitor", amd_smi.is_table_header, amd_smi.read_table, True),
    Format("powermetrics' text", powermetrics.is_sample_start, powermetrics.read_text),
)
_NAMED = "the CSV that --columns names"


def _is_replaced(headings: list[str], line: str) -> bool:
    """Whether it is a header that --columns stands in for."""
    is_header = any(format.gives_away(line) for format in _FORMATS if format.has_rows or not format.read)
    return is_header and "used_gpu_memory" not in line and 1 < len(headings) == len(header_cells(line))


def sections(source: Iterable[str], columns: str | None = None) -> Sections:
    if columns is None:
        return Sections(source, _FORMATS)
    headings = nvidia_csv.named_columns(columns)
    named = Format(_NAMED, partial(_is_replaced, headings), partial(nvidia_csv.read_named, headings), True)
    lines = Sections(source, (named, *_FORMATS))
    lines.start_as(named, ",".join(headings))
    return lines


def _said(lines: Lines) -> str:
    return " ".join(problem["message"] for problem in lines.notes())


def _pass_preamble(lines: Sections) -> str:
    """Returns why the log is refused if no format follows."""
    first = hint = None
    for line in islice(lines, MAX_PREAMBLE):
        refuse_entities(line, lines)
        if JSON_START.search(line):
            lines.start_as(_JSON, line)
        if not line.strip("[] "):
            json_depth(line, 0, lines)
        first = first or line.strip()[:120]
        if not hint and lines.number <= _HINTING_LINES:
            hint = next((hint for pattern, hint in _HINTS if pattern.match(line[:200])), None)
    if first is None:
        return "it is empty." if not lines.has_lone_time else "it holds times, but no reading of a GPU."
    return hint or (
        f"it is in no known format: it starts with {first!r}. {unread.KNOWN} "
        "For any other CSV, use --columns."
    )


def _read_section(format: Format, lines: Sections, most_lines: int | None) -> Iterator[Sample]:
    if format.read is None:
        lines.leave_out(f"{format.name}, which accelmon does not read.")
        for _ in islice(lines, most_lines):
            pass
        return
    try:
        yield from format.read(lines)
    except CutShort:
        if not lines.goes_on:
            raise
        lines.note("log-damaged", f"The reading before line {lines.number} is not whole, and is left out.")


def read_sections(lines: Sections) -> Iterator[Sample]:
    """At least one sample, each as soon as its lines are in, or a FormatError.

    The notes in `lines` may grow after the last.
    """
    refusal = _pass_preamble(lines)
    met: dict[str, Format] = {}
    read: list[str] = []
    while format := lines.next_section():
        met[format.name] = format
        for sample in _read_section(format, lines, None if read else MAX_PREAMBLE):
            if format.name not in read:
                read.append(format.name)
            if len(read) > 1:
                lines.note(
                    "log-mixed",
                    f"The log mixes formats, {read[0]} and {read[1]} among them. "
                    "A reading has only the figures that its format gives.",
                )
            yield sample
    if not read:
        raise FormatError(_why_no_reading(list(met.values()), lines) if met else refusal)
    if _NAMED in met and _NAMED not in read:
        raise FormatError(f"it is {read[0]}, and no row has the cells that --columns names. Leave that out.")


def _why_no_reading(met: list[Format], lines: Lines) -> str:
    if other := next((format for format in met if format.read is None), None):
        return f"it is {other.name}, which accelmon does not read. {other.remedy}"
    return f"it looks like {met[0].name}, but holds no reading of a GPU. {_said(lines)}".rstrip()


def read_samples(source: Iterable[str]) -> Iterator[Sample]:
    return read_sections(sections(source))


def read_devices(output: str) -> list[Device]:
    """The devices in what one run of a tool printed."""
    return next(read_samples(f"{line}\n" for line in output.split("\n")))["devices"]
