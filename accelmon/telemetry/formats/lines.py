"""Bytes to clean lines, whatever terminal, shell or editor they went through."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

from accelmon.telemetry.formats.times import parse_time
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import SCHEMA, Device, Problem, Sample, new_problem

MAX_LINE = 2 * 2**20

_ESCAPE = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|\(B)")
_ONLY_A_TIME = re.compile(r"(?:[A-Z][a-z]{2} [\w ]{6,11} |\d{4}-\d\d-\d\d[T ])\d\d?:\d\d:|1\d{9}(\.\d+)?$")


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
        self._source = iter(lines)
        self._ended = False
        self._again: str | None = None
        self._time: float | None = None
        self._problems: dict[str, Problem] = {}

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        line, self._again = self._again, None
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
        if len(line) < 40 and _ONLY_A_TIME.match(line) and "," not in line and (time := parse_time(line)):
            self._time = time
            return ""
        return line

    def put_back(self, line: str) -> None:
        self._again = line

    def take_time(self) -> float | None:
        """The time that stood on a line of its own, as `date` in a shell loop writes it."""
        time, self._time = self._time, None
        return time

    def note(self, code: str, message: str) -> None:
        """A doubt that every sample from here on carries."""
        self._problems.setdefault(code, new_problem(code, message))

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
