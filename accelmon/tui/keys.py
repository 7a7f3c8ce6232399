"""Footer, help and command palette are all made from the bindings, so that none can miss a key."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from accelmon.tui.dialogs.viewer import facts
from accelmon.tui.drawing.lines import Line, fit, pad
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.panes.pane import Pane

ANYWHERE = "Anywhere"

_SIGNS = {
    "minus": "-",
    "plus": "+",
    "equals_sign": "=",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "question_mark": "?",
    "exclamation_mark": "!",
    "dollar_sign": "$",
    "colon": ":",
    "slash": "/",
    "less_than_sign": "<",
    "greater_than_sign": ">",
    "comma": ",",
    "full_stop": ".",
    "left": "←",
    "right": "→",
    "escape": "esc",
}
_BLANK: Line = []
_LEGEND = [
    ("-", "not known; a gap in a graph"),
    ("✓", "the output was checked against a reference"),
    ("!", "slowed by heat or hardware, or ECC errors"),
    ("◆", "a card of this Slurm allocation"),
    ("●", "a process of accelmon's; a job marked to compare"),
]


class Key(NamedTuple):
    owner: DOMNode
    binding: Binding

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def names(self) -> list[str]:
        return [_SIGNS.get(key, key) for key in self.binding.key.split(",")]


def _own_keys(owner: DOMNode) -> list[Key]:
    """Those that our classes declare and that apply now, less the ones for moving."""
    ours = [kind for kind in type(owner).__mro__ if kind.__module__.startswith("accelmon.")]
    return [
        Key(owner, binding)
        for kind in ours
        for binding in vars(kind).get("BINDINGS", ())
        if not binding.system and owner.check_action(binding.action.partition("(")[0], ())
    ]


def hints(board: Screen[Any]) -> list[Key]:
    """Help and quit come last."""
    owners = [board.focused, board] if board.focused else [board]
    return [key for owner in owners for key in _own_keys(owner) if key.binding.show]


def sections(board: Screen[Any]) -> Iterator[tuple[str, list[Key]]]:
    yield ANYWHERE, [*_own_keys(board), *_own_keys(board.app)]
    for pane in board.query(Pane):
        yield pane.HEADING, _own_keys(pane)


def describe_keys(board: Screen[Any], width: int) -> list[Line]:
    each = (width - 2) // 2 if width >= 110 else width
    margin = min(15, each // 2)
    blocks: list[list[Line]] = []
    for title, keys in sections(board):
        block: list[Line] = [[(title, "text bold")]]
        rows = [(" ".join(key.names), key.binding.tooltip) for key in keys]
        if not blocks:
            rows.insert(0, ("↑ ↓", "Move; also pageup, pagedown, home, end and the mouse"))
        for names, text in rows:
            for row, line in enumerate(wrapped(text, each - margin)):
                block.append([(pad("" if row else names, margin), "accent"), *line])
        blocks += [[*block, []]] if keys else []
    blocks.append([[("Signs", "text bold")], *facts(_LEGEND, each)])
    lines = [line for block in blocks for line in block]
    if each == width:
        return lines
    starts = [sum(map(len, blocks[:count])) for count in range(len(blocks))]
    split = min(starts, key=lambda start: abs(2 * start - len(lines)))
    pairs = zip_longest(lines[:split], lines[split:], fillvalue=_BLANK)
    return [[*fit(left, each + 2), *right] for left, right in pairs]
