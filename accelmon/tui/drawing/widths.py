"""Text that takes the same cells in every terminal.

Terminals disagree on the width of joined emoji, flags, skin tones and new characters, and one that is wider
or narrower than it was measured shifts the rest of its row.
"""

import re
import unicodedata
from functools import lru_cache

from rich.cells import cell_len

_USUAL = "\x00-\x7f°µ·×…←-↓─-▟▸●◆✓"  # all that the screen draws of its own, which is spared the work
_UNUSUAL = re.compile(f"[^{_USUAL}]")
_JOINED = re.compile("[^\x1b]?(?:\ufe0f|\u200d[^\x1b]?)+")  # an emoji selector, or a joiner and what it joins
_FLAG_A = 0x1F1E6


def steady(text: str) -> str:
    """As wide as `text` was measured, with only what terminals agree on. Escape sequences are kept."""
    if not _UNUSUAL.search(text):
        return text
    return _UNUSUAL.sub(lambda found: _agreed(found[0]), _JOINED.sub(_first_part, text))


def _first_part(joined: re.Match[str]) -> str:
    return joined[0][0] + " " * (cell_len(joined[0]) - cell_len(joined[0][0]))


@lru_cache(1024)
def _agreed(char: str) -> str:
    if 0 <= (letter := ord(char) - _FLAG_A) < 26:  # a flag is its country's two letters
        return chr(ord("A") + letter) * cell_len(char)
    kind = unicodedata.category(char)
    if kind in ("Cf", "Cn") or "VARIATION SELECTOR" in unicodedata.name(char, ""):
        usual = None
    elif kind in ("Mn", "Me") or "\u1160" <= char <= "\u11ff":  # the last are parts of a Korean syllable
        usual = 0
    else:
        usual = 2 if unicodedata.east_asian_width(char) in "WF" else 1
    return char if cell_len(char) == usual else "?" * cell_len(char)
