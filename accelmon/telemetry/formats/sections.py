"""Parts a log into sections, each in one format, so that a reader sees only its own."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.stamps import stamped
from accelmon.telemetry.formats.tables import is_row_of
from accelmon.telemetry.formats.unread import NAME_COLUMNS, is_bare_row
from accelmon.telemetry.sample import Sample

_ZEROS = str.maketrans("123456789", "000000000")
_LONGEST_SHAPE, _MOST_SHAPES = 1000, 5000
_BOX = re.compile(r"\s*[|+]")


class Format(NamedTuple):
    name: str
    gives_away: Callable[[str], object]  # whether a line shows that the format starts there
    read: Callable[[Lines], Iterator[Sample]] | None  # from that line; None for a format that is not read
    has_rows: bool = False  # under that line, which may go on after another format's output
    remedy: str = ""
    keeps: Callable[[str], bool] = lambda line: False  # its own lines that look like another format


_BARE_ROW = Format("a row with no header", is_bare_row, None)


class Sections(Lines):
    """Its iteration ends where another format starts, and `next_section` goes on from there."""

    def __init__(self, lines: Iterable[str], formats: Sequence[Format]) -> None:
        super().__init__(lines)
        self.format: Format | None = None
        self._formats = [*formats, _BARE_ROW]
        self._coming: Format | None = None
        self._by_shape: dict[str, Format | None] = {}
        self._tables: dict[Format, str] = {}  # the last header of each format that has rows
        self._style: tuple[str, str] | None = None  # of the stamp at the start of the section's lines

    def next_section(self) -> Format | None:
        self.format, self._coming, self.in_document = self._coming, None, False
        return self.format

    @property
    def goes_on(self) -> bool:
        """Whether another section follows the one that has ended."""
        return self._coming is not None

    def start_as(self, format: Format, line: str) -> None:
        """The next section starts with this line."""
        self._coming, self.header = format, line
        self.put_back(line)
        if format.has_rows:
            self._tables[format] = line

    def format_of(self, line: str) -> Format | None:
        found = self._look_up(line)
        return None if found is _BARE_ROW else found

    def _look_up(self, line: str) -> Format | None:
        """The lines of a long log differ in little but their digits."""
        shape = line.translate(_ZEROS) if len(line) <= _LONGEST_SHAPE else ""
        if shape in self._by_shape:
            return self._by_shape[shape]
        found = next((format for format in self._formats if format.gives_away(line)), None)
        if len(self._by_shape) == _MOST_SHAPES:
            self._by_shape.clear()
        if shape:
            self._by_shape[shape] = found
        return found

    def _unstamped(self, line: str) -> str:
        """A row may start with a time of its own. A script's is known by also standing before the header."""
        stamp = stamped(line)
        if stamp and (stamp.style == self._style or self.format_of(stamp.rest) or _BOX.match(stamp.rest)):
            self._style = stamp.style
            self.set_time(stamp.time)
            return stamp.rest
        if self._style and not self.in_document and self.format_of(line):
            self._style = None
        return line

    def _resumed(self, line: str) -> Format | None:
        """The earlier table that this line is a row of, unless it may be one of the present section."""
        format = self.format
        if format and (format.has_rows or not format.read) and is_row_of(self.header, line):
            return None
        tables = reversed(self._tables.items())
        return next(
            (table for table, header in tables if table is not format and is_row_of(header, line)), None
        )

    def __next__(self) -> str:
        if self._coming:
            raise StopIteration
        if self._again:
            return self._again.pop()
        line = self._unstamped(super().__next__()) or "-"
        if self.in_document:
            return line
        found = self._look_up(line)
        if found and found is not _BARE_ROW and not (self.format and self.format.keeps(line)):
            self.start_as(found, line)
            if found is self.format:
                self._coming = None
        elif len(self._tables) > (self.format in self._tables) and (table := self._resumed(line)):
            self.put_back(line)
            self.start_as(table, self._tables[table])
        else:
            if found is _BARE_ROW and not (self.format and (self.format.has_rows or not self.format.read)):
                self.leave_out(f"rows whose columns have no header. {NAME_COLUMNS}")
            return line
        return next(self)
