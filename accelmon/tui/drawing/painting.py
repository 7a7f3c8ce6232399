"""The few bytes that turn one frame into the next, where Textual would send each changed row whole."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, compress, count
from operator import itemgetter, ne

from accelmon.tui.drawing.lines import Line, Span, Spans, cell_len, fit, spread, width_of
from accelmon.tui.drawing.palette import Palette

# A frame is made of patches that do not overlap, each by its left, top, width and height.
# One that has not changed is best given as the same list, which is then not even compared.
Patches = dict[tuple[int, int, int, int], list[Line]]

_WORTH_SCROLLING = 8  # cells
_FURTHEST = 6  # columns, as a graph that is drawn seldom moves by several
_UNSETTLED = 2  # the newest columns may have been still filling when they were drawn
_text_of = itemgetter(0)


def box(width: int, height: int, title: Spans, note: Spans, foot: Spans, ink: str) -> Patches:
    side = _side(height - 2, ink)
    return {
        (0, 0, width, 1): _edge("╭╮", title, note, width, ink),
        (0, 1, 1, height - 2): side,
        (width - 1, 1, 1, height - 2): side,
        (0, height - 1, width, 1): _edge("╰╯", (), foot, width, ink),
    }


@lru_cache(32)
def _side(height: int, ink: str) -> list[Line]:
    return [[("│", ink)]] * height


@lru_cache(32)
def _edge(corners: str, left: Spans, right: Spans, width: int, ink: str) -> list[Line]:
    spaced = ([(" ", "text"), *words, (" ", "text")] if words else [] for words in (left, right))
    middle = spread(next(spaced), next(spaced), width - 4, ("─", ink))
    return [[(corners[0] + "─", ink), *middle, ("─" + corners[1], ink)]]


def composed(patches: Patches, width: int, height: int) -> list[Line]:
    """As whole rows, blank where there is no patch."""
    rows: list[Line] = [[] for _ in range(height)]
    for (left, top, _, _), lines in sorted(patches.items(), key=_text_of):
        for row, line in zip(rows[top:], lines, strict=False):
            row += [(" " * gap, "text"), *line] if (gap := left - width_of(row)) > 0 else line
    return [fit(row, width) for row in rows]


def changes(old: Patches, new: Patches, left: int, top: int, palette: Palette) -> str:
    """The frames have the same patches. `left` and `top` place them on the terminal, from 0."""
    out: list[str] = []
    by_ink: dict[str, list[tuple[int, int, str]]] = defaultdict(list)  # moving costs less than a new colour
    for place, lines in new.items():
        if (earlier := old[place]) is lines:
            continue
        for row, before, after in zip(count(top + place[1] + 1), earlier, lines):
            for column, was, (text, ink) in _changed(before, after, left + place[0] + 1):
                if was and was[1] == ink and len(was[0]) == len(text) and palette.is_shaded(ink):
                    shift, start, part = _difference(was[0], text)
                    if shift:
                        # Deleting cells pulls the row to the left; inserting as many puts the rest back.
                        end = column + len(text) - shift
                        out.append(f"\x1b[{row};{column}H\x1b[{shift}P\x1b[{end}G\x1b[{shift}@")
                    column, text = column + start, part
                for run, shade in palette.shaded(text, ink):
                    by_ink[shade].append((row, column, run))
                    column += len(run)
    held, at_row, at_column = None, 0, 0
    for ink in sorted(by_ink, key=palette.order):
        out.append(palette.switch(held, ink))
        held = ink
        for row, column, text in by_ink[ink]:
            move = f"\x1b[{row};{column}H" if row != at_row else f"\x1b[{column}G" * (column != at_column)
            out.append(move + text)
            at_row, at_column = row, column + cell_len(text)
    return "".join(out) + "\x1b[0m" if out else ""


def _changed(before: Line, after: Line, left: int) -> Iterable[tuple[int, Span | None, Span]]:
    """Each span that is new, with its column and the span that began there."""
    if before == after:
        return ()
    columns = list(accumulate(map(cell_len, map(_text_of, after)), initial=left))
    earlier = list(accumulate(map(cell_len, map(_text_of, before)), initial=left))
    if columns == earlier:
        return compress(zip(columns, before, after, strict=False), map(ne, before, after))
    shown = dict(zip(earlier, before, strict=False))  # an empty span gives way to the next
    placed = zip(columns, after, strict=False)
    return [(column, shown.get(column), span) for column, span in placed if shown.get(column) != span]


def _difference(old: str, new: str) -> tuple[int, int, str]:
    """How far to scroll a graph or a gauge to the left, then where in it to write what."""
    start, stop = _same_for(old, new), len(new) - _same_for(old[::-1], new[::-1])
    for shift in range(1, _FURTHEST + 1) if stop - start > _WORTH_SCROLLING else ():
        settled = len(new) - shift - _UNSETTLED
        if old.startswith(new[:settled], shift):
            settled += _same_for(old[settled + shift :], new[settled:])
            return shift, settled, new[settled:]
    return 0, start, new[start:stop]


def _same_for(one: str, other: str) -> int:
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))
