"""Saved logs, read as a stream."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from accelmon.telemetry.formats.detect import sections
from accelmon.telemetry.formats.lines import decoded_lines
from accelmon.telemetry.formats.moments import readings_of
from accelmon.telemetry.formats.values import CutShort, FormatError
from accelmon.telemetry.log_ends import from_the_ends
from accelmon.telemetry.sample import Sample

STDIN = "-"

_GZIP = b"\x1f\x8b"
_UNREADABLE = {
    b"PK\x03\x04": "it is a workbook or a zip archive. Save the sheet as CSV, or unpack it.",
    b"\xd0\xcf\x11\xe0": "it is a workbook. Save the sheet as CSV.",
    b"bpli": "it is a binary property list. Convert it with `plutil -convert xml1`.",
    b"\xfd7zX": "it is compressed with xz. Unpack it, or pipe it in as -.",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it, or pipe it in as -.",
}


def _lines(path: str | Path) -> Iterator[str]:
    # Not stdin's own object: a thread that is blocked on that would stop Python's exit.
    name = sys.stdin.fileno() if str(path) == STDIN else path
    with open(name, "rb", closefd=name is path) as file:
        start = file.peek(4)[:4]
        if start in _UNREADABLE:
            raise FormatError(_UNREADABLE[start])
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if start.startswith(_GZIP) else file
        try:
            yield from decoded_lines(stream)
        except EOFError as error:
            raise CutShort("its compressed data ends early.") from error
        except zlib.error as error:
            raise FormatError("its compressed data is damaged.") from error


def read_log(path: str | Path, columns: str | None = None) -> Iterator[Sample]:
    """At least one sample, or a FormatError. If the log is cut short, its last whole sample says so."""
    try:
        yield from readings_of(sections(_lines(path), columns))
    except (FormatError, OSError) as error:
        why = f"{error.strerror or error}." if isinstance(error, OSError) else error
        raise FormatError(f"Cannot read {'the input' if str(path) == STDIN else path}: {why}") from error


def last_samples(path: str | Path, columns: str | None = None) -> list[Sample]:
    """The last reading of each machine in the log."""
    found = None if str(path) == STDIN else from_the_ends(Path(path), columns)
    return found or list({sample["host"]: sample for sample in read_log(path, columns)}.values())
