"""A report as one HTML page that loads nothing and runs nothing."""

from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib.resources import files
from itertools import chain

from accelmon import __version__
from accelmon.metering.records import Result, Trace
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.reports.cases import JobResults
from accelmon.reports.cells import result_cells
from accelmon.reports.documents.chapters import LEGEND, TITLE, chapters, rate_charts
from accelmon.reports.documents.plots import trace_plots

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


def html_report(
    jobs: Iterable[JobResults], compare: bool, trace_of: Callable[[Result], Trace | None]
) -> Iterator[str]:
    """`jobs` is gone through twice."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    yield f"{_HEAD}<title>{TITLE}</title>\n<style>\n{style}</style>\n<h1>{TITLE}</h1>\n"
    charts = (piece for chart in rate_charts(jobs) for piece in _block(chart))
    yield from _if_any("<section>\n<h2>Rates</h2>\n", charts, "</section>\n")
    for chapter in chapters(jobs, compare):
        yield f"<section>\n<h2>{escape(chapter.title)}</h2>\n"
        yield from chain.from_iterable(map(_block, chapter.blocks))
        figures = filter(None, (_figures(result, trace_of(result)) for result in chapter.results))
        legend = "".join(_block(Note("The shaded part was timed.", "dim")))
        yield from _if_any(
            '<h3>Load and power over time</h3>\n<div class="plots">\n', figures, f"</div>\n{legend}"
        )
        yield "</section>\n"
    yield f"<footer>{LEGEND} Made by accelmon {__version__}.</footer>\n</html>\n"


def _if_any(opening: str, pieces: Iterator[str], closing: str) -> Iterator[str]:
    if (first := next(pieces, None)) is not None:
        yield from chain([opening, first], pieces, [closing])


def _figures(result: Result, trace: Trace | None) -> str:
    cells = result_cells(result)
    caption = (
        f"<b>#{cells.id} {escape(cells.workload)}</b> {escape(cells.params)}, run on {escape(cells.device)}"
    )
    plots = trace_plots(trace) if trace else []
    return "".join(f"<figure><figcaption>{caption}</figcaption>{plot}</figure>\n" for plot in plots)


def _block(block: Block) -> Iterator[str]:
    if isinstance(block, Note):
        yield f'<p class="{block.tone}">{escape(block.text)}</p>\n'
    else:
        yield f"<h3>{escape(block.title)}</h3>\n" if block.title else ""
        yield from chain(['<div class="scroll"><table>\n'], _rows(block), ["</table></div>\n"])


def _rows(table: Table) -> Iterator[str]:
    columns = {place: table.columns[place] for place in table.filled_columns()}
    titles = (f'<th class="{_layout(column)}">{escape(column.title)}</th>' for column in columns.values())
    yield f"<tr>{''.join(titles)}</tr>\n"
    for row in table.rows:
        if isinstance(row, Note):
            yield f'<tr><td colspan="{len(columns)}" class="strong">{escape(row.text)}</td></tr>\n'
        else:
            yield f"<tr>{''.join(_cell(row[place], column) for place, column in columns.items())}</tr>\n"


def _layout(column: Column) -> str:
    return "right" if column.right else "wraps" if column.wrap_at else "left"


def _cell(cell: Cell, column: Column) -> str:
    if cell.bar is not None:
        return f'<td class="bar"><div class="{cell.tone}" style="width:{cell.bar:.1%}"></div></td>'
    return f'<td class="{_layout(column)} {cell.tone}">{escape(cell.text)}</td>'
