"""The stored results, read a page at a time."""

from collections.abc import Callable, Hashable
from functools import partial

from textual.binding import Binding

from accelmon.common.errors import AccelmonError
from accelmon.common.text import counted, printable
from accelmon.jobs.records import Job
from accelmon.jobs.service import JobService
from accelmon.metering.records import Result, figure
from accelmon.reports.cells import describe_job, format_date, result_cells
from accelmon.telemetry.metrics import LOAD, MEMORY, POWER
from accelmon.tui.dialogs.form import Field, Form
from accelmon.tui.dialogs.menu import Menu
from accelmon.tui.dialogs.result import comparison_viewer, result_viewer
from accelmon.tui.dialogs.viewer import Viewer
from accelmon.tui.drawing.lines import DOT, TONES, Line, Span, joined
from accelmon.tui.drawing.renderables import wrapped
from accelmon.tui.drawing.table import Column, table
from accelmon.tui.jobs import read_output
from accelmon.tui.panes.pane import ListPane

_PAGE = 200
_COLUMNS = (
    Column("#", right=True, spare=2),
    Column("case", least=20),
    Column("device", least=8),
    Column("time", right=True, spare=1),
    Column("rate", right=True),
    Column("load", right=True, spare=3),
    Column("power", right=True, spare=4),
    Column("memory", right=True, spare=5),
    Column("per joule", right=True, spare=7),
    Column("check", least=14),
    Column("job", least=10, spare=6),
    Column("when", spare=8),
)


class ResultsPane(ListPane):
    HEADING = "Results"
    BINDINGS = [
        Binding("enter", "open", "open", tooltip="Open the result, with its trace"),
        Binding("m,space", "mark", "mark", tooltip="Mark the job to compare, or unmark it"),
        Binding("c", "compare", "compare", tooltip="Compare the marked jobs against the first"),
        Binding("s", "sort", "sort", tooltip="Sort results by the next column"),
        Binding("S", "reverse", show=False, tooltip="Reverse the order of results"),
        Binding("slash", "filter", "filter", tooltip="Filter results by words"),
        Binding("n", "name", "name", tooltip="Name the job"),
        Binding("o", "output", show=False, tooltip="Read what the job printed"),
        Binding("d,delete", "delete", "delete", tooltip="Delete the job and its results"),
    ]

    def __init__(self, service: JobService, on_choose: Callable[[Result], None]) -> None:
        super().__init__("results")
        self.rows: list[Result] = []
        self.unsaved: list[Result] = []  # those that the store could not take
        self._service, self._on_choose = service, on_choose
        self._jobs: dict[int | None, Job] = {}
        self._marked: list[int] = []
        self._order, self._descending, self._filter = "id", True, ""
        self._limit = _PAGE
        self._fault: str | None = None
        self._loads = 0
        self._loading = self._outdated = False

    def reload(self) -> None:
        self._outdated = self._loading
        if not self._loading:
            self._loading = True
            query = partial(self._service.page, self._limit, 0, self._order, self._descending, self._filter)
            self.shell.in_background(partial(_read, self._service, query), self._take)

    def _take(self, page: tuple[list[Result], list[Job], str | None]) -> None:
        chosen = self.chosen() if self.cursor else None
        rows, jobs, self._fault = page
        self.rows, self._jobs = self.unsaved[::-1] + rows, {job["id"]: job for job in jobs}
        same = (place for place, row in enumerate(self.rows) if chosen and row["id"] == chosen["id"])
        self.cursor = next(same, max(0, min(self.cursor, len(self.rows) - 1)))
        self._loads += 1
        self._loading = False
        if self._outdated:
            self.reload()

    def chosen(self) -> Result | None:
        return self.rows[self.cursor] if self.rows else None

    def chosen_job(self) -> Job:
        result = self.chosen()
        if result is None or result["job"] not in self._jobs:
            raise AccelmonError("There is no stored result to choose.")
        return self._jobs[result["job"]]

    def count(self) -> int:
        return len(self.rows)

    def state(self) -> Hashable:
        return self._loads

    def row_at(self, x: int, y: int) -> int | None:
        return self.top + y - 1 if y else None

    def note(self) -> Line:
        parts = [
            f"{len(self._marked)} marked" if self._marked else "",
            printable(f"/{self._filter}") if self._filter else "",
            f"by {self._order} {'↓' if self._descending else '↑'}",
        ]
        return joined(([(part, "muted")] for part in parts if part), DOT)

    def foot(self) -> Line:
        return [(text + "+" * (len(self.rows) >= self._limit), ink) for text, ink in super().foot()]

    def body(self, width: int, height: int) -> list[Line]:
        lines = (
            wrapped(self._fault, width, "bad")[: max(1, height - 2 * bool(self.rows))] if self._fault else []
        )
        places = self.around(self.cursor, len(self.rows), height - len(lines) - 1)
        if not self.rows:
            empty = (
                "No result matches." if self._filter else "Results arrive here as cases end, and are kept."
            )
            return lines or [[(empty if self._loads else "", "muted")]]
        titles, *rows = table(_COLUMNS, [self._cells(self.rows[place]) for place in places], width - 2)
        lines.append(self.marked(titles, False, width))
        for place, row in zip(places, rows, strict=True):
            line = self.marked(row, place == self.cursor, width)
            if self.rows[place]["job"] in self._marked:
                line[0] = (line[0][0][0] + "●", line[0][1].replace("text", "accent"))
            lines.append(line)
        return lines

    def _cells(self, result: Result) -> list[Span]:
        cells, job = result_cells(result), self._jobs.get(result["job"])
        figures = (
            *(metric.text(figure(result, metric)) for metric in (LOAD, POWER, MEMORY)),
            cells.efficiency,
        )
        return [
            (cells.id, "muted"),
            (f"{cells.workload} {cells.params}".strip(), "text"),
            (cells.device, "accent"),
            (cells.time, "text"),
            (cells.rate, "text bold"),
            *((text, "text") for text in figures),
            (cells.verdict, TONES[cells.tone]),
            (printable(f"{job['id']} {job['name'] or ''}".strip()) if job else "not kept", "muted"),
            (format_date(result["started"]), "muted"),
        ]

    def action_move(self, rows: int) -> None:
        super().action_move(rows)
        if self.cursor >= self._limit - _PAGE // 4:
            self._limit += _PAGE
            self.reload()
        if result := self.chosen():
            self._on_choose(result)

    def _start_over(self) -> None:
        self.cursor, self._limit = 0, _PAGE
        self.reload()

    def action_sort(self) -> None:
        orders = list(self._service.ORDERS)
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]
        self._descending = self._order in ("id", "rate")
        self._start_over()

    def action_reverse(self) -> None:
        self._descending = not self._descending
        self._start_over()

    def action_filter(self) -> None:
        def accept(texts: dict[str, str]) -> None:
            self._filter = texts["words"]
            self._start_over()

        advice = "Results that hold every word: a workload, device, parameter, flag, name or host."
        self.app.push_screen(Form("Filter", [Field("words", self._filter, "all", advice)], "filter", accept))

    def action_open(self) -> None:
        if result := self.chosen():
            self.shell.in_background(
                partial(result_viewer, self._service, result, self._jobs.get(result["job"])), self.shell.open
            )

    def action_output(self) -> None:
        job = self.chosen_job()

        def show(output: list[str]) -> None:
            text = "\n".join(line or " " for line in output) or "It printed nothing that was kept."
            self.app.push_screen(Viewer(describe_job(job), partial(wrapped, text), width=140))

        self.shell.in_background(partial(read_output, self._service, job), show)

    def action_mark(self) -> None:
        job_id = self.chosen_job()["id"] or 0
        self._marked = (
            [*self._marked, job_id]
            if job_id not in self._marked
            else [x for x in self._marked if x != job_id]
        )

    def action_compare(self) -> None:
        ids = (
            list(dict.fromkeys([*self._marked, self.chosen_job()["id"] or 0]))
            if len(self._marked) < 2
            else self._marked
        )
        if len(ids) < 2:
            raise AccelmonError("Mark a job with m, then move to another and press c.")
        self.shell.in_background(partial(comparison_viewer, self._service, ids), self.shell.open)

    def action_name(self) -> None:
        job = self.chosen_job()

        def accept(texts: dict[str, str]) -> None:
            self.shell.in_background(
                partial(self._service.rename, job["id"] or 0, texts["name"]), lambda _: self.reload()
            )

        field = Field(
            "name", job["name"] or "", job["title"], "Commands take the name in place of the job's number."
        )
        self.app.push_screen(Form(f"Name job {job['id']}", [field], "save", accept))

    def action_delete(self) -> None:
        job = self.chosen_job()

        def forget(_: None) -> None:
            self._marked = [job_id for job_id in self._marked if job_id != job["id"]]
            self.reload()

        delete = partial(self.shell.in_background, partial(self._service.delete, job), forget)
        question = (
            f"{describe_job(job)}, with {counted(job['finished'], 'finished result')}. This cannot be undone."
        )
        self.app.push_screen(Menu("Delete this job?", {"Keep it": None, "Delete it": delete}, question))


def _read(
    service: JobService, query: Callable[[], list[Result]]
) -> tuple[list[Result], list[Job], str | None]:
    try:
        rows = query()
        return rows, service.jobs({row["job"] or 0 for row in rows}), None
    except AccelmonError as error:
        return [], [], str(error)
