"""A report in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator

from accelmon.common.text import printable
from accelmon.reports.blocks import Block, Cell, Note, Table
from accelmon.reports.cases import JobResults
from accelmon.reports.documents.chapters import LEGEND, TITLE, chapters

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}  # not every renderer honours a backslash before these
_SPECIAL = re.compile(
    r"""[\\`*\[\]|~$@<>&]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is no emphasis
    | :(?=//) | (?<=www)\.          # would become a link
    | \# | ^[-+=:]                  # would make a heading, a list or a rule
    """,
    re.VERBOSE,
)


def escape(text: str) -> str:
    """One line that renders as exactly this text."""
    escaped = _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), printable(text).strip())
    return re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", escaped)


def markdown_report(jobs: Iterable[JobResults], compare: bool) -> Iterator[str]:
    yield f"# {TITLE}\n\n{LEGEND}\n"
    for chapter in chapters(jobs, compare):
        yield f"\n## {escape(chapter.title)}\n"
        for block in chapter.blocks:
            yield "\n" + "\n".join(_lines(block)) + "\n"


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, Note):
        yield "  \n".join(escape(line) for line in block.text.splitlines() if line.strip())
    else:
        yield from _table(block)


def _table(table: Table) -> Iterator[str]:
    if table.title:
        yield from (f"### {escape(table.title)}", "")
    places = [place for place in table.filled_columns() if table.columns[place].title]  # not the bars
    yield _row([escape(table.columns[place].title) for place in places])
    yield _row(["--:" if table.columns[place].right else "---" for place in places])
    for row in table.rows:
        if isinstance(row, Note):
            yield _row([_cell(Cell(row.text, "strong")), *[""] * (len(places) - 1)])
        else:
            yield _row([_cell(row[place]) for place in places])


def _cell(cell: Cell) -> str:
    if cell.text.strip() in ("", "-"):
        return cell.text.strip()
    return f"**{escape(cell.text)}**" if cell.tone in ("strong", "bad") else escape(cell.text)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
