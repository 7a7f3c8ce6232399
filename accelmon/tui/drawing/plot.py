"""A graph with its axes, and the runs marked under it."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.cells import cell_len

from accelmon.tui.drawing.charts import graph
from accelmon.tui.drawing.lines import Line, cut
from accelmon.tui.timeline import Mark, Metric

AXIS_WIDTH = 5


def plot(values: Sequence[float], metric: Metric, ceiling: float, height: int, hue: str) -> list[Line]:
    def label(value: float) -> str:
        return f"{round(value, 1 if value < 9.95 else 0):g}{metric.unit}"[:4]

    labels = {height - 1: "0", 0: label(ceiling / metric.scale)}
    if height >= 7:
        labels[height // 2] = label(ceiling / metric.scale / 2)
    rows = graph(values, ceiling, height, hue)
    return [[(f"{labels.get(y, ''):>4} ", "muted"), *row] for y, row in enumerate(rows)]


def time_axis(first: int, step_s: float, width: int, ends: tuple[str, str], marks: Iterable[Mark]) -> Line:
    """`first` is the number of the leftmost step. The labels at the `ends` give way to marks."""
    cells = [(" ", "muted")] * width

    def write_if_clear(text: str, start: int, ink: str) -> bool:
        near = cells[max(0, start - 1) : start + len(text) + 1]
        clear = 0 <= start <= width - len(text) and all(char == " " for char, _ in near)
        if clear:
            cells[start : start + len(text)] = [(char, ink) for char in text]
        return clear

    homeless = []
    for mark in sorted(marks, key=lambda mark: mark.chosen):
        left = int(mark.start // step_s) - first
        right = width if mark.end is None else int(mark.end // step_s) - first
        if right < 0 or left >= width:
            continue
        start, stop = max(left, 0), min(right + 1, width)
        label = "".join(char if cell_len(char) == 1 else "?" for char in cut(mark.label, 20))
        text = _bracket(label, stop - start, left >= 0, right < width)
        ink = "accent bold" if mark.chosen or mark.end is None else "muted"
        cells[start:stop] = [(char, ink) for char in (text.replace("─", "━") if mark.chosen else text)]
        if " " not in text:
            homeless.append((label, start, stop, ink))
    for label, start, stop, ink in homeless:
        if not write_if_clear(label, stop + 1, ink):
            write_if_clear(label, start - len(label) - 1, ink)
    write_if_clear(ends[1], width - len(ends[1]), "muted")
    write_if_clear(ends[0], 0, "muted")
    return [("".join(char for char, _ in run), ink) for ink, run in groupby(cells, lambda cell: cell[1])]


def _bracket(label: str, width: int, opens: bool, closes: bool) -> str:
    if width == 1:
        return "┴"
    inside = f" {cut(label, width - 4)} " if width >= min(len(label), 7) + 4 else ""
    return ("└" if opens else "─") + inside.center(width - 2, "─") + ("┘" if closes else "─")
