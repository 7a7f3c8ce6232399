"""The times that a script puts around a tool's output: on a line of their own, or at the start of each."""

import re
from typing import NamedTuple

_CLOCK = r"\d\d?:\d\d:\d\d"
_ZONE = r"(?:Z|(?: ?[-+]\d\d:?\d\d| [A-Z]{3,4})(?!\w))"
# Elsewhere, a comma after the seconds may be the one that ends a cell.
_FRACTION = r"(?:\.\d{1,9}|,\d{9}(?!\d)|,\d{1,9}(?=Z|[-+]\d\d)|,\d{3}(?=]| [-A-Z{]))"
_DATED = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d[T _]{_CLOCK}{_FRACTION}?{_ZONE}?"
    rf"|[A-Z][a-z]{{2}},? [\w ]{{5,11}} {_CLOCK}(?: [AP]M)?(?:{_ZONE}| [-+]\d\d)?(?: \d{{4}}{_ZONE}?)?"
)
_EPOCH = r"1\d{9}(?:(?:\d{3}){1,3}|\.\d{1,9})?(?!\d)"
_TIME = rf"(?P<time>{_DATED}|{_EPOCH}|{_CLOCK}(?:\.\d{{1,9}})?)"
_LABEL = r"(?P<label>[-=#*>@\[( ]{0,40}(?:(?i:t|ts|time|timestamp|date|datetime|epoch|utc) *[ =:] ?)?)"

_ALONE = re.compile(rf"{_LABEL}{_TIME}[-=#*<\]): ]*")
# powermetrics' own banner has its time in brackets.
_BANNER = re.compile(rf"[-=#*]{{2}}[^,(]{{0,60}}?(?P<time>{_DATED})[^,]{{0,60}}[-=#*]{{2}}")
_PREFIX = re.compile(rf"{_LABEL}{_TIME}(?P<gap>[\])]?(?: - |:? |\t|[,;] ?))")
_ANYWHERE = re.compile(rf"(?<![\d.:]){_TIME}")
_LONGEST_LINE = 160


class Stamped(NamedTuple):
    time: str
    style: tuple[str, str]  # what stands before and after the time
    rest: str


def lone_stamp(line: str) -> str | None:
    """The time on a line that holds no reading, such as `date` or `echo "=== $(date) ==="` writes."""
    if line.count(",") > 1 or line[-1:] in "|+" or len(line) > _LONGEST_LINE:  # rows and boxes, quickly
        return None
    found = _ALONE.fullmatch(line) or _BANNER.fullmatch(line)
    return found["time"] if found else None


def stamped(line: str) -> Stamped | None:
    found = _PREFIX.match(line)
    return Stamped(found["time"], (found["label"], found["gap"]), line[found.end() :]) if found else None


def stamp_in(text: str) -> str | None:
    found = _ANYWHERE.search(text[:_LONGEST_LINE])
    return found["time"] if found else None
