"""What the commands print, as lines in the theme's inks."""

from collections.abc import Iterable
from functools import cache

from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style

from accelmon.reports.blocks import Note
from accelmon.reports.cells import Tone
from accelmon.tui.drawing.lines import Line, Span

_BARS = str.maketrans("█▉▊▋▌▍▎▏", "━━━╸╸╸╸╸")
_INKS = {"green": "good", "yellow": "warning", "red": "bad"}


@cache
def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, legacy_windows=False)


def rendered(renderables: Iterable[RenderableType], width: int) -> list[Line]:
    options = _console().options.update_width(max(width, 2))
    options.encoding = "utf-8"  # the driver makes ASCII of it where need be
    return [
        [_span(segment) for segment in row]
        for renderable in renderables
        for row in _console().render_lines(renderable, options, pad=False)
    ]


def wrapped(text: str, width: int, tone: Tone = "plain") -> list[Line]:
    return rendered([Note(text, tone)], width)


def _span(segment: Segment) -> Span:
    text, style = segment.text, segment.style or Style.null()
    if "█" <= text[:1] <= "▏":  # a bar, which would run into those above and below it
        return text.translate(_BARS), "accent"
    colour = _INKS.get(style.color.name, "accent") if style.color else "muted" if style.dim else "text"
    return text, f"{colour} bold" if style.bold else colour
