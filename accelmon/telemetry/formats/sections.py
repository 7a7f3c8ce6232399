"""Parts a log into sections, each in one format, so that a reader sees only its own."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.stamps import stamped
from accelmon.telemetry.formats.tables import is_row_of
from accelmon.telemetry.formats.unread import NAME_COLUMNS, is_bare_row
from accelmon.telemetry.sample import Sample

ZEROS = bytes.maketrans(b"123456789", b"000000000")  # far quicker than on a str
_LONGEST_SHAPE, _MOST_SHAPES = 1000, 5000
_BOX = re.compile(r"\s*[|+].*[|+]$")


class Format(NamedTuple):
    name: str
    gives_away: Callable[[str], object]  # whether a line shows that the format starts there
    read: Callable[[Lines], Iterator[Sample]] | None  # from that line; None for a format that is not read
    has_rows: bool = False  # under that line, which may go on after another format's output
    remedy: str = ""
    keeps: Callable[[str], bool] = lambda line: False  # its own lines that look like another format


class Sections(Lines):
    """Its iteration ends where another format starts, and `next_section` goes on from there."""

    def __init__(self, lines: Iterable[str], formats: Sequence[Format]) -> None:
        super().__init__(lines)
        self.format: Format | None = None
        self._formats = formats
        self._coming: Format | None = None
        self._plain: set[bytes] = set()  # the shapes of this section's ordinary lines
        self._titles: set[bytes] = set()  # and of those that only show its format again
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
        if format is not self.format or (format.has_rows and line != self.header):
            self._plain.clear()
            self._titles.clear()
        self._coming, self.header = format, line
        self.put_back(line)
        if format.has_rows:
            self._tables[format] = line

    def format_of(self, line: str) -> Format | None:
        return next((format for format in self._formats if format.gives_away(line)), None)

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

    def _has_rows(self) -> bool:
        return self.format is not None and (self.format.has_rows or not self.format.read)

    def _resumed(self, line: str) -> Format | None:
        """The earlier table that this line is a row of, unless it may be one of the present section."""
        format = self.format
        if self._has_rows() and is_row_of(self.header, line):
            return None
        tables = reversed(self._tables.items())
        return next(
            (table for table, header in tables if table is not format and is_row_of(header, line)), None
        )

    def _remember(self, shape: bytes, shapes: set[bytes]) -> None:
        if shape and not self._style and len(shapes) < _MOST_SHAPES:
            shapes.add(shape)

    def __next__(self) -> str:
        if self._coming:
            raise StopIteration
        if self._again:
            return self._again.pop()
        whole = Lines.__next__(self)
        if self.in_document:
            return (self._unstamped(whole) or "-") if self._style else whole
        # The lines of a long log differ in little but their digits.
        shape = whole.encode(errors="replace").translate(ZEROS) if len(whole) <= _LONGEST_SHAPE else b""
        if shape in self._plain and not self._style:
            return whole
        if shape in self._titles and not self._style:
            self.header = whole
            return whole
        line = self._unstamped(whole) or "-"
        if (found := self.format_of(line)) and not (self.format and self.format.keeps(line)):
            self.start_as(found, line)
            if found is self.format and not found.has_rows:
                self._remember(shape, self._titles)
        elif table := self._resumed(line):
            self.put_back(line)
            self.start_as(table, self._tables[table])
        else:
            if not self._has_rows() and is_bare_row(line):
                self.leave_out(f"rows whose columns have no header. {NAME_COLUMNS}")
            else:
                self._remember(shape, self._plain)
            return line
        if self._coming is self.format:
            self._coming = None
        return next(self)
