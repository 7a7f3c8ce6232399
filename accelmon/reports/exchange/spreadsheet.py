"""CSV that a spreadsheet opens as data, and never as a formula."""

import csv
import io
from collections.abc import Iterable

from accelmon.common.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def csv_cell(value: object) -> str:
    """Unknown is empty, a number is itself, and text that could start a formula gets a leading `'`."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    return ";".join(_defused(part) for part in printable(str(value)).split(";"))


def csv_line(values: Iterable[object]) -> str:
    """One row, with no line ending."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(csv_cell(value) for value in values)
    return line.getvalue()


def _defused(text: str) -> str:
    return f"'{text}" if text.lstrip().lstrip('"').startswith(_FORMULA_STARTS) else text
