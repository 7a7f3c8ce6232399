"""Gives ids to rows that do not say which card they are, by their place in each round of the cards."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from math import inf
from statistics import median_low
from typing import NamedTuple

from accelmon.common.text import counted
from accelmon.telemetry.formats.lines import Lines
from accelmon.telemetry.formats.tables import LACKS_DEVICES, ROUND_GAP_S, Row
from accelmon.telemetry.formats.values import CutShort

_LOOK_AHEAD = 200
_MOST_CARDS = 16
_LASTING = 3  # so many rounds of another size, one after another, mean that the cards have changed


class _Rounds(NamedTuple):
    cards: int
    marked: bool = False  # a header, a line of `date` or a pause comes before each
    pause_s: float = inf  # the shortest


def _from_bursts(gaps: list[float]) -> _Rounds | None:
    """The rows of a round come within milliseconds, and then the tool sleeps."""
    for count in range(2, min(_MOST_CARDS, len(gaps)) + 1):
        *within, between = (median_low(gaps[place::count]) for place in range(count))
        if max(within) < ROUND_GAP_S and between > 3 * max(*within, 0.002):
            return _Rounds(count, True, (max(within) + between) / 2)
    return None


def _from_pauses(rows: list[Row], pause_s: float) -> _Rounds | None:
    """Unlike `_from_bursts`, this holds if one of the first rounds is short."""
    sizes = Counter(len(block) for block in _blocks(rows, pause_s, _LOOK_AHEAD))
    cards = max(sizes, key=lambda size: (size * sizes[size], size))
    is_usual = sizes.total() > 1 and cards <= _MOST_CARDS and 2 * cards * sizes[cards] >= len(rows)
    return _Rounds(cards, True, pause_s) if is_usual else None


def _models(rows: list[Row]) -> list[object]:
    return [(row.device["name"], row.device["memory_total_bytes"]) for row in rows]


def _from_models(rows: list[Row]) -> _Rounds:
    """Unlike cards come round in order."""
    models = _models(rows)
    periods = [count for count in range(1, _MOST_CARDS + 1) if models[:count] == models[count : 2 * count]]

    def misses(count: int) -> int:
        return sum(one != other for one, other in zip(models, models[count:], strict=False))

    return _Rounds(min(periods, key=misses, default=1))


def _rounds(rows: list[Row], lines: Lines) -> _Rounds:
    """A guess is noted as one."""
    times = [row.time for row in rows if row.time is not None]
    gaps = [later - earlier for earlier, later in pairwise(times)] if len(times) == len(rows) else []
    if len(rows) == 1 or (gaps and min(gaps) >= ROUND_GAP_S):
        return _Rounds(1, bool(gaps), ROUND_GAP_S)
    is_one_run = len(rows) <= _MOST_CARDS and sum(gaps) < ROUND_GAP_S
    long_gaps = sorted(gaps)[-len(gaps) // _MOST_CARDS :]
    pause_s = long_gaps[0] / 2 if gaps and long_gaps[0] > 5 * max(median_low(gaps), 0.002) else None
    rounds = (
        (pause_s and _from_pauses(rows, pause_s))
        or _from_bursts(gaps)
        or _from_pauses(rows, ROUND_GAP_S if gaps else inf)
        or (_Rounds(len(rows)) if is_one_run else _from_models(rows))
    )
    lines.note(
        "log-no-index",
        f"The rows do not say which card they are, and are read as {counted(rounds.cards, 'card')}. "
        "To be certain, add index to --query-gpu.",
    )
    return rounds


def _blocks(rows: Iterable[Row], pause_s: float, most: int) -> Iterator[list[Row]]:
    block: list[Row] = []
    try:
        for row in rows:
            then = block[-1].time if block else None
            paused = row.time is not None and then is not None and abs(row.time - then) >= pause_s
            if block and (row.opens or paused or len(block) == most):
                yield block
                block = []
            block.append(row)
    except CutShort:
        yield from filter(None, [block])
        raise
    yield from filter(None, [block])


def _leave_out(rows: list[Row], cards: int, lines: Lines) -> None:
    lines.note(
        "log-damaged",
        f"The reading at line {rows[0].line} does not have a row for each of the {cards} cards, so its rows "
        "cannot be told apart. It, and any more like it, are left out.",
    )


def _split(block: list[Row], cards: int, lines: Lines) -> Iterator[list[Row]]:
    if len(block) % cards:
        _leave_out(block, cards, lines)
    else:
        yield from (block[start : start + cards] for start in range(0, len(block), cards))


def _marked_rounds(rows: Iterable[Row], rounds: _Rounds, lines: Lines) -> Iterator[list[Row]]:
    cards = rounds.cards
    odd: list[list[Row]] = []  # the latest blocks, while they are of one size that is not the usual
    for block in _blocks(rows, rounds.pause_s, cards * (_MOST_CARDS + 1)):
        if odd and len(block) != len(odd[0]):
            yield from chain.from_iterable(_split(one, cards, lines) for one in odd)
            odd = []
        if len(block) == cards or len(block) > _MOST_CARDS:
            yield from _split(block, cards, lines)
            continue
        odd.append(block)
        if len(odd) == _LASTING:
            yield from odd
            cards, odd = len(block), []
    if len(odd) == 1 and len(odd[0]) < cards:
        raise CutShort(LACKS_DEVICES)
    yield from chain.from_iterable(_split(one, cards, lines) for one in odd)


def _counted_rounds(rows: Iterable[Row], first: list[Row], lines: Lines) -> Iterator[list[Row]]:
    """Only a header, or a card of another model than is due, can show that a row is missing."""
    cards, models = len(first), _models(first)
    unlike = len(set(models)) > 1
    block: list[Row] = []
    for row in rows:
        if block and row.opens:
            _leave_out(block, cards, lines)
            block = []
        block.append(row)
        while unlike and _models(block) != models[: len(block)]:
            _leave_out([block.pop(0)], cards, lines)
        if len(block) == cards:
            yield block
            block = []
    if block:
        raise CutShort(LACKS_DEVICES)


def numbered_by_place(rows: Iterator[Row], lines: Lines) -> Iterator[Row]:
    ahead: list[Row] = []
    cut = None
    try:
        for row in islice(rows, _LOOK_AHEAD):
            ahead.append(row)
    except CutShort as error:
        cut = error
    rounds, rows = _rounds(ahead, lines), chain(ahead, rows)
    if rounds.marked:
        blocks = _marked_rounds(rows, rounds, lines)
    else:
        blocks = _counted_rounds(rows, ahead[: rounds.cards], lines)
    for block in blocks:
        if lines.unlabelled_cards not in (0, len(block)):
            lines.note(
                "log-cards-changed",
                f"From line {block[0].line}, a reading has {counted(len(block), 'row')} and not "
                f"{lines.unlabelled_cards}, so a number may no longer mean the same card.",
            )
        lines.unlabelled_cards = len(block)
        for place, row in enumerate(block):
            row.device["id"] = f"nvidia:{place}"
            yield row._replace(device_count=len(block))
    if cut:
        raise cut
