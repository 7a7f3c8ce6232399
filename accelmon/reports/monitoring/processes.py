"""Who holds each card, as tables: for a snapshot and for the screen."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult

from accelmon.common.text import printable
from accelmon.common.units import UNKNOWN, format_bytes, format_number, format_span
from accelmon.reports.blocks import Block, Cell, Column, Table
from accelmon.telemetry.sample import Process, Sample

LEAST_IDLE_S = 300  # longer than most pauses for a checkpoint or to compile
_COLUMNS = [
    Column("PID", right=True),
    Column("user", spare=1, wrap_at=9),
    Column("device"),
    Column("GPU memory", right=True),
    Column("GPU", right=True, spare=1, reserve=4),
    Column("CPU", right=True, spare=4, reserve=4),
    Column("host memory", right=True, spare=2),
    Column("age", right=True, spare=2),
    Column("job", spare=3, wrap_at=14),
    Column("command", wrap_at=16),
]
_TERSE_TITLES = {"device": "on", "GPU memory": "VRAM", "host memory": "RAM"}
_LONGEST_COMMAND = 300  # more than any row has room for
_AMPLE_COMMAND = 40  # with less room than this for a longer one, the other columns are made terse

_INTERPRETER = r"(?:pythonw?|pypy|julia|node|java|ruby|perl|Rscript|(?:ba|z)?sh)[\d.]*t?(?:\.exe)?(?= |$)"
# Arguments are joined by spaces, so a folder may have one only where the next word cannot be an argument.
_FOLDERS = (
    r"\S*[/\\]",
    r"/(?:(?!/s?bin/)\S| (?![-/~.]))*/(?:bin|MacOS)/",
    r"(?:[a-z]:|\\)\\(?:(?!\.exe )[^\s:]| (?![-/]))*\\",
)
_INTERPRETED = re.compile(f"({'|'.join(_FOLDERS)})({_INTERPRETER})(.*)", re.IGNORECASE)


@lru_cache(4096)
def short_command(command: str) -> str:
    """Without the interpreter's folder, also before a script that lives there, as `torchrun` does."""
    found = _INTERPRETED.match(command)
    if not found:
        return command
    folder, interpreter, rest = found.groups()
    return interpreter + (f" {rest[len(folder) + 1 :]}" if rest.startswith(f" {folder}") else rest)


def wasted_s(process: Process) -> float | None:
    """How long it has held memory and done no work, if that is worth saying. A desktop is meant to wait."""
    idle_s = process["idle_s"] or 0
    holds = process["memory_bytes"] != 0 and process["kind"] not in ("graphics", "mps-server")
    return idle_s if holds and idle_s >= LEAST_IDLE_S else None


def _terse_bytes(count: float | None) -> str:
    """`61.0G`."""
    return format_bytes(count).replace(" ", "").removesuffix("iB")


def _row(process: Process, device: str, size: Callable[[float | None], str]) -> list[Cell]:
    load = Cell(format_number(process["utilization_percent"], "%"))
    if idle_s := wasted_s(process):
        load = Cell(f"idle {format_span(idle_s)}", "warn")
    return [
        Cell(str(process["pid"]), "dim"),
        Cell(process["user"] or UNKNOWN),
        Cell(device),
        Cell(size(process["memory_bytes"])),
        load,
        Cell(format_number(process["cpu_percent"], "%")),
        Cell(size(process["host_memory_bytes"])),
        Cell(format_span(process["age_s"])),
        Cell(process["slurm_job"] or process["container"] or ""),
        Cell(short_command(process["command"] or UNKNOWN)[:_LONGEST_COMMAND]),
    ]


def process_table(held: list[tuple[Process, str]], cards: Iterable[str], room: int) -> Table:
    """A row for each process and its device. `cards` names all that a number alone could be taken for."""
    kinds = {"Slurm" if p["slurm_job"] else "container" for p, _ in held if p["slurm_job"] or p["container"]}
    titles = {"job": kinds.pop()} if len(kinds) == 1 else {}

    def table(titles: dict[str, str], rows: Iterable[list[Cell]]) -> Table:
        return Table("Processes", [replace(c, title=titles.get(c.title, c.title)) for c in _COLUMNS], [*rows])

    rows = [_row(process, device, format_bytes) for process, device in held]
    ample, command = table(titles, rows), max((cell_len(row[-1].text) for row in rows), default=0)
    widths = next(ample.layouts(room, one_block=True))
    if list(widths) == ample.filled_columns() and widths[len(_COLUMNS) - 1] >= min(command, _AMPLE_COMMAND):
        return ample
    alike = len({card.rpartition(":")[0] for card in cards}) == 1
    terse = (_row(p, device.rpartition(":")[2] if alike else device, _terse_bytes) for p, device in held)
    return table(titles | _TERSE_TITLES, terse)


def particulars(process: Process, device: str) -> list[tuple[str, str]]:
    """All that is known of it, by name."""
    idle_s = process["idle_s"]
    pairs = {
        "user": process["user"] or UNKNOWN,
        "device": device,
        "MIG slice": process["slice"],
        "kind": process["kind"],
        "GPU memory": format_bytes(process["memory_bytes"]),
        "GPU load": format_number(process["utilization_percent"], "%"),
        "idle": f"at least {format_span(idle_s)}" if idle_s else UNKNOWN if idle_s is None else "no",
        "CPU": format_number(process["cpu_percent"], "% of a core"),
        "host memory": format_bytes(process["host_memory_bytes"]),
        "age": format_span(process["age_s"]),
        "Slurm job": process["slurm_job"],
        "container": process["container"],
        "command": process["command"] or UNKNOWN,
    }
    return [(name, printable(value)) for name, value in pairs.items() if value]


class _Listing(Table):
    """Each command is cut where the line ends, as a long one would bury the rest."""

    def __init__(self, held: list[tuple[Process, str]], cards: list[str]) -> None:
        super().__init__("Processes", _COLUMNS, [_row(*each, format_bytes) for each in held])
        self._held, self._cards = held, cards

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = process_table(self._held, self._cards, options.max_width)
        room = list(table.layouts(options.max_width))[-1][len(_COLUMNS) - 1]
        for row in table.rows:
            if isinstance(row, list):
                row[-1] = Cell(_cut(row[-1].text, room))
        yield table


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, max(0, width - 3))}..."


def process_blocks(sample: Sample) -> list[Block]:
    held = [
        (process, device["id"])
        for device in sample["devices"]
        for process in sorted(device["processes"] or (), key=lambda p: -(p["memory_bytes"] or 0))
    ]
    return [_Listing(held, [device["id"] for device in sample["devices"]])] if held else []
