"""Wires a stream of samples to a board, and runs it."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import psutil

from accelmon.common.processes import process_tree
from accelmon.common.settings import Settings
from accelmon.telemetry.sample import Sample, SampleStream
from accelmon.tui import terminal
from accelmon.tui.board import Board
from accelmon.tui.readings import Readings
from accelmon.tui.shell import Shell
from accelmon.tui.themes import Looks

if TYPE_CHECKING:
    from accelmon.tui.playback.player import Replay


def show_this_machine(stream: SampleStream, settings: Settings, looks: Looks) -> None:
    from accelmon.jobs.service import JobService
    from accelmon.tui.workbench import Workbench

    _run(
        Workbench(JobService(), Readings(settings.interval), settings.python, settings.commands),
        stream,
        stream,
        looks,
    )


def show_hosts(stream: SampleStream, hosts: Iterable[str], interval_s: float, looks: Looks) -> None:
    _run(Board(Readings(interval_s, hosts)), stream, stream, looks)


def show_replay(replay: "Replay", looks: Looks) -> None:
    from accelmon.tui.replay import ReplayBoard, replayed

    readings = Readings(interval_s=0)
    _run(ReplayBoard(readings, replay), replay, replayed(replay, readings), looks)


def _run(board: Board, stream: SampleStream, samples: Iterable[Sample], looks: Looks) -> None:
    looks.ascii_only = looks.ascii_only or not terminal.locale_is_utf8()
    # SQLite lets go of the interpreter at every row, and would wait 5 ms each time while the screen draws.
    sys.setswitchinterval(0.0005)
    terminal.buffer_output()
    shell = Shell(board, looks)
    terminal.on_hangup(partial(_end, stream, 129))
    board.readings.follow(samples, on_first=lambda: shell.soon(board.take_processes))
    shell.run()
    sys.stderr.flush()
    _end(stream, shell.return_code or 0)


def _end(stream: SampleStream, status: int) -> NoReturn:
    """At once: an orderly exit would wait for whatever is still looking for devices."""
    stream.close()
    for child in process_tree(os.getpid())[1:]:
        with suppress(psutil.Error):
            if child.ppid() == os.getpid() and "accelmon.worker.listing" in child.cmdline():
                child.kill()
    os._exit(status)
