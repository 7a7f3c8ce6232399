"""A line is a list of spans, each a text and the name of its ink. No text is ever read as markup."""

from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter

from rich import cells

from accelmon.reports.cells import Tone

Span = tuple[str, str]
Line = list[Span]

DOT = (" · ", "muted")

TONES: dict[Tone, str] = {
    "plain": "text",
    "good": "good",
    "warn": "warning",
    "bad": "bad",
    "dim": "muted",
    "strong": "text bold",
}


# Called for every span of every frame, so a hit must not enter Python at all.
cell_len = lru_cache(2048)(cells.cell_len)
_text_of = itemgetter(0)


def width_of(line: Line) -> int:
    return sum(map(cell_len, map(_text_of, line)))


def cut(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return cells.set_cell_size(text, width - 1) + "…" if width > 0 else ""


def pad(text: str, width: int, right: bool = False) -> str:
    """Exactly `width` cells."""
    text = cut(text, width)
    filler = " " * (width - cell_len(text))
    return filler + text if right else text + filler


def fit(line: Line, width: int, filler: Span = (" ", "text")) -> Line:
    """Exactly `width` cells."""
    spare = width - width_of(line)
    if spare >= 0:
        return [*line, (filler[0] * spare, filler[1])] if spare else line
    kept = []
    for text, ink in line:
        if cell_len(text) >= width:
            kept.append((cut(text + " ", width), ink))
            break
        kept.append((text, ink))
        width -= cell_len(text)
    return kept


def spread(left: Line, right: Line, width: int, filler: Span = (" ", "text")) -> Line:
    """One part at each end. The right one is left out where both do not fit."""
    room = width - width_of(right)
    return fit(left, room, filler) + right if room >= width_of(left) else fit(left, width, filler)


def joined(parts: Iterable[Line], gap: Span = ("  ", "text")) -> Line:
    return [span for part in parts if part for span in (gap, *part)][1:]


def restyled(line: Line, words: str) -> Line:
    return [(text, f"{ink} {words}") for text, ink in line]


def framed(
    body: list[Line], width: int, height: int, title: Line, note: Line, foot: Line, ink: str
) -> list[Line]:
    """A box round `body`, whose lines have `width - 4` cells."""
    rule = ("─", ink)
    left, right = ("│ ", ink), (" │", ink)
    rows = body[: height - 2] + [[]] * (height - 2 - len(body))
    return [
        [("╭─", ink), *spread(_spaced(title), _spaced(note), width - 4, rule), ("─╮", ink)],
        *([left, *fit(row, width - 4), right] for row in rows),
        [("╰─", ink), *spread([], _spaced(foot), width - 4, rule), ("─╯", ink)],
    ]


def _spaced(line: Line) -> Line:
    return [(" ", "text"), *line, (" ", "text")] if line else []
