"""Tables and notes as data. They draw themselves in a terminal, and become Markdown and HTML too.

Rich's own table squeezes every column when space is short, and takes minutes over 100,000 rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style

from accelmon.common.text import printable, printable_lines
from accelmon.reports.cells import Tone

_STYLES: dict[Tone, Style | None] = {
    "plain": None,
    "good": Style(color="green"),
    "warn": Style(color="yellow"),
    "bad": Style(color="red"),
    "dim": Style(dim=True),
    "strong": Style(bold=True),
}
ASCII = str.maketrans({"✓": "+", "±": "~", "µ": "u", "×": "x", "█": "#", "·": "-", "°": " ", "→": ">"})
_EIGHTHS = " ▏▎▍▌▋▊▉"
_GAP = 2
_BAR_WIDTH = 20
_NARROWEST = 9


@dataclass(slots=True)
class Cell:
    text: str = ""
    tone: Tone = "plain"
    bar: float | None = None  # from 0 to 1, drawn in place of the text

    def __post_init__(self) -> None:
        self.text = printable(self.text)


@dataclass
class Column:
    title: str
    right: bool = False
    spare: int = 0  # where space is short the highest is left out first, and 0 never is
    wrap_at: int | None = None  # it is wrapped to this before a spare column is left out; a pane cuts it
    reserve: int = 0  # cells kept for a figure that changes, so that the columns hold still

    def __post_init__(self) -> None:
        self.title = printable(self.title)


@dataclass
class Note:
    text: str
    tone: Tone = "plain"

    def __post_init__(self) -> None:
        self.text = printable_lines(self.text)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for paragraph in self.text.splitlines():
            for line in _wrapped(paragraph, options.max_width):
                yield _segment(line, self.tone, options)
                yield Segment.line()


@dataclass
class Table:
    title: str
    columns: list[Column]
    rows: list[list[Cell] | Note] = field(default_factory=list)  # a note heads the rows under it

    def __post_init__(self) -> None:
        self.title = printable(self.title)

    def filled_columns(self) -> list[int]:
        """The places of the columns worth showing: a spare one that holds only dashes is not."""
        rows = [row for row in self.rows if isinstance(row, list)]
        return [
            place
            for place, column in enumerate(self.columns)
            if not column.spare or any(row[place].text not in ("", "-") or row[place].bar for row in rows)
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Note(self.title, "strong")
        for widths in self.layouts(options.max_width):
            yield from self._draw([Cell(column.title, "dim") for column in self.columns], widths, options)
            for row in self.rows:
                if isinstance(row, Note):
                    yield row
                else:
                    yield from self._draw(row, widths, options)

    def layouts(self, room: int, gap: int = _GAP, one_block: bool = False) -> Iterator[dict[int, int]]:
        """Widths by column. Those that cannot fit go on in another block, beside the first, or overflow."""

        def left_over(widths: dict[int, int]) -> int:
            return room - sum(widths.values()) - gap * (len(widths) - 1)

        natural = {place: self._natural_width(place) for place in self.filled_columns()}
        least = {place: min(width, self.columns[place].wrap_at or width) for place, width in natural.items()}
        for place in sorted(least, key=lambda place: -self.columns[place].spare):
            if self.columns[place].spare and left_over(least) < 0:
                del least[place]
        able = [place for place in least if self.columns[place].wrap_at and least[place] > _NARROWEST]
        lacking = max(0, -left_over(least | dict.fromkeys(able, _NARROWEST)))  # with those that wrap squeezed
        if one_block or not lacking:
            room += lacking
            while left_over(least) < 0:
                least[max(able, key=least.__getitem__)] -= 1
        first, *others = least
        blocks = [{first: least[first]}]
        for place in others:
            if len(blocks[-1]) > 1 and left_over(blocks[-1] | {place: least[place]}) < 0:
                blocks.append({first: least[first]})
            blocks[-1][place] = least[place]
        for widths in blocks:
            for place in widths:
                widths[place] = min(natural[place], widths[place] + max(0, left_over(widths)))
            yield widths

    def _natural_width(self, place: int) -> int:
        cells = (row[place] for row in self.rows if isinstance(row, list))
        widths = (cell_len(cell.text) if cell.bar is None else _BAR_WIDTH for cell in cells)
        return max(cell_len(self.columns[place].title), self.columns[place].reserve, *widths, 1)

    def _draw(self, row: list[Cell], widths: dict[int, int], options: ConsoleOptions) -> Iterator[Segment]:
        stacks = [_cell_lines(row[place], width, options) for place, width in widths.items()]
        for line in zip_longest(*stacks, fillvalue=""):
            owed = 0  # spaces are written only before text, so that no line ends in them
            for text, (place, width) in zip(line, widths.items(), strict=True):
                padding = width - cell_len(text)
                before = padding if self.columns[place].right else 0
                if text:
                    yield Segment(" " * (owed + before))
                    yield _segment(text, row[place].tone, options)
                    owed = padding - before + _GAP
                else:
                    owed += width + _GAP
            yield Segment.line()


Block = Table | Note


def spaced(sections: list[list[Block]]) -> list[RenderableType]:
    """For a terminal: a blank line above each section and each table."""
    items: list[RenderableType] = []
    for section in sections:
        for place, block in enumerate(section):
            items += [block] if place and isinstance(block, Note) else ["", block]
    return items


def _segment(text: str, tone: Tone, options: ConsoleOptions) -> Segment:
    return Segment(text.translate(ASCII) if options.ascii_only else text, _STYLES[tone])


def _cell_lines(cell: Cell, width: int, options: ConsoleOptions) -> list[str]:
    if cell.bar is None:
        return _wrapped(cell.text, width)
    whole, eighths = divmod(max(1, round(cell.bar * width * 8)), 8)
    return ["█" * whole + ("" if options.ascii_only else _EIGHTHS[eighths].strip())]


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    indent = " " * min(len(text) - len(text.lstrip()), width // 2)
    width -= len(indent)
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines.extend(_broken(word, width))
    return [indent + line for line in lines]


def _broken(word: str, width: int) -> Iterator[str]:
    """A word that is too long breaks after a hyphen, plus or slash if it can."""
    while cell_len(word) > width and len(word) > 1:
        head = chop_cells(word[:width], width)[0] or word[0]
        head = head[: max(map(head.rfind, "-+/=")) + 1] or head
        yield head
        word = word[len(head) :]
    yield word
