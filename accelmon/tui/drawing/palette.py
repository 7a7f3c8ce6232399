"""Inks, in the colours of one theme on one terminal.

An ink is some words: a key of the theme or `graph<N>`, which `/<percent>` fades towards the surface;
`on-<key>` for the background; `bold`; `reverse`; `graph`, for a row of stand-ins from `shading.py`;
and `gauge`, for a bar whose empty part takes the border's colour.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby

from rich.color import Color, ColorSystem, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from textual.theme import Theme as WidgetTheme

from accelmon.tui.drawing.lines import Line, Span
from accelmon.tui.drawing.shading import STAND_INS
from accelmon.tui.drawing.themes import Theme
from accelmon.tui.drawing.widths import steady

_LEVELS = (0, 95, 135, 175, 215, 255)
_SYSTEMS = {"truecolor": ColorSystem.TRUECOLOR, "256": ColorSystem.EIGHT_BIT}
_SOLID, _FAINT = 85, 24  # percent
_PLAIN = str.maketrans({char: cell.plain for char, cell in STAND_INS.items()})
_BLOCKS = str.maketrans({char: cell.block for char, cell in STAND_INS.items()})
_SHADES = {char: cell.shade for char, cell in STAND_INS.items()} | {" ": "blank"}


def _of_256(rgb: ColorTriplet, shade: int) -> Color:
    """Rich would make background and surface both black. `shade` moves a colour along the cube's diagonal,
    which keeps its hue where a blend would not."""
    if max(rgb) - min(rgb) <= 48 and 4 < sum(rgb) / 3 < 247:
        return Color.from_ansi(232 + min(23, max(0, round((sum(rgb) / 3 - 8) / 10))))
    nearest = (min(range(6), key=lambda level: abs(_LEVELS[level] - part)) for part in rgb)
    red, green, blue = (min(5, max(0, level + shade)) for level in nearest)
    return Color.from_ansi(16 + 36 * red + 6 * green + blue)


class Palette:
    def __init__(
        self, theme: Theme, color_system: str | None, no_color: bool = False, ascii_only: bool = False
    ) -> None:
        self._theme = theme
        self._system = _SYSTEMS.get(color_system or "", ColorSystem.STANDARD)
        self._no_color = no_color
        self._ascii_only = ascii_only
        self._runs, self._can_fade = lru_cache(2048)(self._runs_of), cache(self._has_faint)
        self.order = cache(self._order)
        self.style = cache(self._style)
        self.switch = cache(self._switch)

    def segments(self, line: Line) -> list[Segment]:
        return [Segment(steady(text), self.style(ink)) for span in line for text, ink in self.shaded(*span)]

    def is_shaded(self, ink: str) -> bool:
        return ink.endswith((" graph", " gauge"))

    def shaded(self, text: str, ink: str) -> Sequence[Span]:
        """A graph's row or a gauge, in runs of one ink each. Any other span is left as it is."""
        return self._runs(text, ink) if ink.endswith((" graph", " gauge")) else [(text, ink)] * bool(text)

    def _runs_of(self, text: str, ink: str) -> Sequence[Span]:
        hue, kind = ink.split()
        if kind == "gauge":
            filled = text.rstrip("─")
            return [run for run in ((filled, hue), (text[len(filled) :], "border")) if run[0]]
        # There is no gradient, as its bands would look like data.
        solid, faint = f"{hue}/{_SOLID}", f"{hue}/{_FAINT}"
        if not self._can_fade(hue):
            return [(text.translate(_PLAIN), f"{solid} on-surface")] * bool(text)
        inks = {
            None: f"{solid} on-surface",
            "faint": f"{faint} on-surface",
            "on-faint": f"{solid} on-{faint}",
        }
        inks["blank"] = "text on-surface"  # the same for every graph, which saves changes of colour
        return [("".join(run).translate(_BLOCKS), inks[shade]) for shade, run in groupby(text, _SHADES.get)]

    def _has_faint(self, hue: str) -> bool:
        alike = self._color(f"{hue}/{_FAINT}") in (self._color(hue), self._color("surface"))
        return not (alike or self._no_color or self._ascii_only)

    def _order(self, ink: str) -> tuple[str, ...]:
        """Inks that share a background, or a colour, sort side by side."""
        return _codes(self.style(ink))[::-1]

    def _style(self, ink: str) -> Style:
        name, *words = ink.split()
        behind = next((word[3:] for word in reversed(words) if word.startswith("on-")), "background")
        bold = "bold" in words or None
        if "reverse" in words and not self._no_color:
            return Style(color=self._color(name), bgcolor=self._color(behind), bold=bold, reverse=True)
        if "reverse" in words or (behind == "selection" and self._color(behind).is_default):
            return Style(reverse=True, bold=bold)
        dim = self._value(name.partition("/")[0]) == "dim" or None
        if self._no_color:
            return Style(bold=bold, dim=dim)
        return Style(color=self._color(name), bgcolor=self._color(behind), bold=bold, dim=dim)

    def _switch(self, old: str | None, new: str) -> str:
        """The shortest escape sequence that changes ink."""
        wanted = _codes(self.style(new))
        held = None if old is None else _codes(self.style(old))
        if held and (held[0] == wanted[0] or {held[0], wanted[0]} == {"", "1"}):
            codes = [code or "22" for code, before in zip(wanted, held, strict=True) if code != before]
        else:
            codes = ["0", *(code for code in wanted if code not in ("", "39", "49"))]
        return f"\x1b[{';'.join(codes)}m" if codes else ""

    def _value(self, key: str) -> str:
        if key.startswith("graph"):
            return self._theme.graphs[int(key[5:]) % len(self._theme.graphs)]
        return str(getattr(self._theme, key))

    def _parsed(self, key: str) -> Color:
        return Color.parse(self._value(key).replace("dim", "default"))

    def _color(self, name: str) -> Color:
        key, _, percent = name.partition("/")
        color = self._parsed(key)
        if color.triplet is None or self._system == ColorSystem.STANDARD:
            return color.downgrade(self._system)
        strength = int(percent or 100) / 100
        surface = self._parsed("surface").triplet
        if self._system == ColorSystem.EIGHT_BIT and surface and strength < 0.5:
            grey = sum(blend_rgb(surface, color.triplet, strength)) // 3  # none of the hues is so faint
            return _of_256(ColorTriplet(grey, grey, grey), 0)
        if self._system == ColorSystem.EIGHT_BIT:
            towards = 0 if surface is None else 1 if sum(surface) > 384 else -1
            return _of_256(color.triplet, towards * round(3 * (1 - strength)))
        return Color.from_triplet(blend_rgb(surface, color.triplet, strength)) if surface else color

    def widget_theme(self, name: str) -> WidgetTheme:
        """The same colours for Textual's own widgets, in dialogs."""

        def css(key: str) -> str:
            color = self._color(key)
            return color.get_truecolor().hex if self._value(key).startswith("#") else f"ansi_{color.name}"

        native = not self._theme.background.startswith("#")
        return WidgetTheme(
            name,
            primary=css("accent"),
            accent=css("accent"),
            error=css("bad"),
            foreground=css("text"),
            background=css("background"),
            surface=css("surface"),
            dark=native or sum(self._color("background").get_truecolor()) < 384,
            ansi=native,
            variables={
                "ansi-background": "ansi_default",
                "ansi-foreground": "ansi_default",
                "text-muted": css("muted"),
            },
        )


def _codes(style: Style) -> tuple[str, str, str]:
    """For attributes, colour and background."""
    attributes = [code for code, on in (("1", style.bold), ("2", style.dim), ("7", style.reverse)) if on]
    return (
        ";".join(attributes),
        ";".join((style.color or Color.default()).get_ansi_codes()),
        ";".join((style.bgcolor or Color.default()).get_ansi_codes(foreground=False)),
    )
