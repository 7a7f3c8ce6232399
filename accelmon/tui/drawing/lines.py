"""A line is a list of spans, each a text and the name of its ink. No text is ever read as markup."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from rich import cells
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style

from accelmon.common.text import printable
from accelmon.reports.blocks import Note
from accelmon.reports.cells import Tone

Span = tuple[str, str]
Line = list[Span]
Spans = tuple[Span, ...]  # a line, where it is a key

DOT = (" · ", "muted")

TONES: dict[Tone, str] = {
    "plain": "text",
    "good": "good",
    "warn": "warning",
    "bad": "bad",
    "dim": "muted",
    "strong": "text bold",
}
_BARS = str.maketrans("█▉▊▋▌▍▎▏", "━━━╸╸╸╸╸")
_INKS = {"green": "good", "yellow": "warning", "red": "bad"}
_CONSOLE = Console(markup=False, emoji=False, highlight=False, legacy_windows=False)

# Called for every span of every frame, so a hit must not enter Python at all.
cell_len = lru_cache(2048)(cells.cell_len)
_text_of = itemgetter(0)


def width_of(line: Iterable[Span]) -> int:
    return sum(map(cell_len, map(_text_of, line)))


def cut(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return cells.set_cell_size(text, width - 1) + "…" if width > 0 else ""


def told_apart(texts: list[str], width: int) -> list[str]:
    """Each cut to `width`. The words that tell it from others with its first word are the last to go."""
    split = [text.split() or [""] for text in texts]
    shortened = []
    for text, (first, *words) in zip(texts, split, strict=True):
        others = [set(each) for each in split if each[0] == first and each[1:] != words]
        if cell_len(text) > width and others:
            # How many of the others a word tells it from, the closest of them counting for most.
            nearest = min(len(set(words) - other) for other in others)
            worth = {
                word: sum(1 + len(others) * (len(set(words) - o) == nearest) for o in others if word not in o)
                for word in words
            }
            for word in sorted(words, key=worth.__getitem__, reverse=True)[:0:-1]:
                if cell_len(text) > width:
                    words[words.index(word)] = "…"
                    text = " ".join([first, *(word for word, _ in groupby(words))])
            rest = text[len(first) :]
            text = cut(first, max(3, width - cell_len(rest))) + rest
        shortened.append(cut(text, width))
    return shortened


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


def rendered(renderables: Iterable[RenderableType], width: int) -> list[Line]:
    """What the commands print, in the theme's inks."""
    options = _CONSOLE.options.update_width(max(width, 2))
    options.encoding = "utf-8"  # the driver makes ASCII of it where need be
    return [
        [_span(segment) for segment in row]
        for renderable in renderables
        for row in _CONSOLE.render_lines(renderable, options, pad=False)
    ]


def wrapped(text: str, width: int, tone: Tone = "plain") -> list[Line]:
    return rendered([Note(text, tone)], width)


def _span(segment: Segment) -> Span:
    text, style = segment.text, segment.style or Style.null()
    if "█" <= text[:1] <= "▏":  # a bar, which would run into those above and below it
        return text.translate(_BARS), "accent"
    colour = _INKS.get(style.color.name, "accent") if style.color else "muted" if style.dim else "text"
    return text, f"{colour} bold" if style.bold else colour


def facts(pairs: Collection[tuple[str, str]], width: int, ink: str = "muted", margin: int = 0) -> list[Line]:
    """Names down the left, and their values wrapped beside them."""
    margin = min(width // 2, margin or max((len(name) for name, _ in pairs), default=0) + 2)
    return [
        [(pad("" if row else printable(name), margin), ink), *line]
        for name, value in pairs
        for row, line in enumerate(wrapped(value, width - margin))
    ]
