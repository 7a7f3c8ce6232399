"""Bytes to clean lines, whatever terminal, shell or editor they went through."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

from accelmon.telemetry.formats.stamps import lone_stamp
from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import SCHEMA, Device, Problem, Sample, new_problem

MAX_LINE = 2 * 2**20

_ESCAPE = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|\(B)")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d:\d\d(?:\.\d+)?")
_DAY_S = 86_400


def decoded_lines(stream: IO[bytes]) -> Iterator[str]:
    """Each keeps its line end. UTF-16 with no mark passes as UTF-8 with NULs, which `Lines` drops."""
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    marked = buffered.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    reader = io.TextIOWrapper(buffered, "utf-16" if marked else "utf-8", errors="replace")
    while line := reader.readline(MAX_LINE + 2):
        yield line


class Lines:
    """The lines that hold something, without their ends, and what has been learnt about them so far."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.number = 0
        self.unended = False  # the current line, unlike the one before, has no line end
        self.header = ""  # the line that last showed the format
        self.in_document = False  # of JSON or XML, where no line is a clock or starts another format
        self.needs_whole = False  # a reading depends on all those before it
        self.has_lone_time = False  # the time that is yet to be taken had a line to itself
        self.unlabelled_cards = 0  # how many there last were, of those that are known only by their place
        self.muted = False  # nothing is noted
        self._source = iter(lines)
        self._ended = False
        self._again: list[str] = []
        self._stamp: str | None = None
        self._days, self._time_of_day = 0, 0.0
        self._problems: dict[str, Problem] = {}

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        line = self._again.pop() if self._again else ""
        while not line:
            line = self._clean(next(self._source))
        return line

    def _clean(self, line: str) -> str:
        self.number += 1
        if len(line) > MAX_LINE + 1:
            raise FormatError(f"line {self.number} is over the limit of {MAX_LINE:,} characters.")
        ended = line.endswith("\n")
        self.unended, self._ended = self._ended and not ended, ended
        if "\0" in line or "\x1b" in line:
            line = _ESCAPE.sub("", line.replace("\0", ""))
        line = line.lstrip("\ufeff\ufffd").rstrip()
        if not self.in_document and (stamp := lone_stamp(line)):
            self._stamp, self.has_lone_time = stamp, True
            return ""
        return line

    def put_back(self, line: str) -> None:
        self._again.append(line)

    def set_time(self, stamp: str) -> None:
        self._stamp = stamp

    def take_time(self) -> float | None:
        """The time that a script last wrote, as `date` in a shell loop does. It serves once."""
        stamp, self._stamp, self.has_lone_time = self._stamp, None, False
        return None if stamp is None else self.time_of(stamp)

    def time_of(self, stamp: str) -> float | None:
        """Where stamps have no date, midnights are counted from a made-up one."""
        if len(stamp) < 19 and _TIME_OF_DAY.fullmatch(stamp) and (time := parse_time(f"2000-01-01 {stamp}")):
            self.note("log-no-date", "The log has times but no date; 1 January 2000 stands in.")
            self._days += time < self._time_of_day - _DAY_S / 2
            self._time_of_day, self.needs_whole = time, True
            return time + self._days * _DAY_S
        time = parse_time(stamp)
        if time is None:
            self.note(
                "log-time",
                f"Line {self.number}: {stamp[:40]!r} is not one certain date and time, so the time is "
                "unknown. If a spreadsheet rewrote it, use the original, or the form "
                "2025-01-31 23:59:59.000.",
            )
        return time

    def note(self, code: str, message: str, about: str = "") -> None:
        """A doubt that every sample from here on carries. Only the first `about` each thing is kept."""
        if not self.muted:
            self._problems.setdefault(code + about, new_problem(code, message))

    def notes(self) -> list[Problem]:
        return list(self._problems.values())

    def sample(self, devices: list[Device], time: float | None, host: str | None = None) -> Sample:
        cpu = next((device for device in devices if device["id"] == "cpu"), None)
        others = [device for device in devices if device is not cpu]
        return Sample(
            schema=SCHEMA,
            time=time,
            monotonic_s=None,
            host=host,
            cpu=cpu,
            devices=others,
            problems=self.notes(),
        )

    def skip(self, why: str) -> None:
        self.note("log-damaged", f"Line {self.number} {why}. It, and any more like it, are left out.")

    def leave_out(self, what: str) -> None:
        self.note("log-left-out", f"Left out, first at line {self.number}: {what}", what)
