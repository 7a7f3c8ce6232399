"""Text that takes the same cells in every terminal.

Terminals disagree on the width of joined emoji, flags, skin tones and new characters, and one that is wider
or narrower than it was measured shifts the rest of its row.
"""

import re
import unicodedata
from functools import lru_cache

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_USUAL = "\x00-\x7f°µ·×…←-↓─-▟▸●◆✓"  # all that the screen draws of its own, which is spared the work
_UNUSUAL = re.compile(f"[^{_USUAL}]")
_JOINED = "\u200d[^\x1b]?"  # what a joiner joins on is measured as nothing
_RUN = re.compile(f"[^\x1b]?(?:{_JOINED}|[^{_USUAL}])+")  # a selector widens the character before it
_FLAG_A = 0x1F1E6


def steady(text: str) -> str:
    """As wide as `text` was measured, with only what terminals agree on. Escape sequences are kept."""
    return _RUN.sub(_steady_run, text) if _UNUSUAL.search(text) else text


class SteadyFilter(LineFilter):
    """For Textual's own widgets. It loses a cell when it cuts a row through a joined emoji."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=steady(segment.text)) for segment in segments]


def _steady_run(run: re.Match[str]) -> str:
    kept = "".join(map(_agreed, re.sub(_JOINED, "", run[0])))
    return kept + " " * (cell_len(run[0]) - cell_len(kept))


@lru_cache(1024)
def _agreed(char: str) -> str:
    if char.isascii():
        return char
    if 0 <= (letter := ord(char) - _FLAG_A) < 26:  # a flag is its country's two letters
        return chr(ord("A") + letter) * cell_len(char)
    kind = unicodedata.category(char)
    if kind in ("Cf", "Cn", "Me") or "VARIATION SELECTOR" in unicodedata.name(char, ""):
        usual = None
    elif kind == "Mn" or "\u1160" <= char <= "\u11ff":  # the last are parts of a Korean syllable
        usual = 0
    else:
        usual = 2 if unicodedata.east_asian_width(char) in "WF" else 1
    return char if cell_len(char) == usual else "?" * cell_len(char)
