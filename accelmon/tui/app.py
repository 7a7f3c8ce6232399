"""Wires a stream of samples to a board, and runs it."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from accelmon.common.settings import Settings
from accelmon.telemetry.sample import Sample, SampleStream
from accelmon.tui import terminal
from accelmon.tui.board import Board
from accelmon.tui.readings import Readings
from accelmon.tui.shell import Shell
from accelmon.tui.themes import Looks

if TYPE_CHECKING:
    from accelmon.telemetry.replay import Replay


def show_this_machine(stream: SampleStream, settings: Settings, looks: Looks) -> None:
    from accelmon.tui.workbench import Workbench

    _run(Workbench(Readings(settings.interval), settings.python, settings.commands), stream, stream, looks)


def show_hosts(stream: SampleStream, hosts: Iterable[str], interval_s: float, looks: Looks) -> None:
    _run(Board(Readings(interval_s, hosts)), stream, stream, looks)


def show_replay(replay: "Replay", looks: Looks) -> None:
    from accelmon.tui.replay import ReplayBoard, replayed

    readings = Readings(interval_s=0)
    _run(ReplayBoard(readings, replay), replay, replayed(replay, readings), looks)


def _run(board: Board, stream: SampleStream, samples: Iterable[Sample], looks: Looks) -> None:
    looks.ascii_only = looks.ascii_only or not terminal.locale_is_utf8()
    shell = Shell(board, looks)
    terminal.on_hangup(stream.close)
    board.readings.follow(samples, on_first=lambda: shell.soon(board.take_processes))
    shell.run()
    if shell.return_code:
        sys.exit(shell.return_code)
