"""Bare `accelmon`: the screen."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from accelmon.cli.output import warn
from accelmon.common.settings import Settings, load_settings
from accelmon.jobs.planning.interpreters import interpreters
from accelmon.tui.themes import Looks, choose_looks

if TYPE_CHECKING:
    from accelmon.tui.playback.player import Replay

_HINT = "The screen needs a terminal: use `ssh -t HOST accelmon`, or `srun --pty accelmon` under Slurm."


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(stream and stream.isatty() for stream in streams) and os.environ.get("TERM") != "dumb"


def open_screen(
    interval: float | None, theme: str | None, ascii_only: bool, python: str | None, hosts: Sequence[str]
) -> None:
    settings = load_settings()
    settings = replace(settings, interval=interval or settings.interval, python=python or settings.python)
    looks = choose_looks(settings, theme, ascii_only)
    if not has_terminal():
        from accelmon.cli.readings import print_snapshot

        print_snapshot(hosts)
        warn(_HINT)
    elif hosts:
        _open_hosts(hosts, settings, looks)
    else:
        _open_this_machine(settings, looks)


# Each stream is started before the screen is imported, so that the two get ready side by side.


def _open_this_machine(settings: Settings, looks: Looks) -> None:
    from accelmon.telemetry.sampler import Sampler

    interpreters(settings.python)  # refuses a bad one while that can still be printed
    with Sampler(settings.interval) as stream:
        from accelmon.tui.app import show_this_machine

        show_this_machine(stream, settings, looks)


def _open_hosts(hosts: Sequence[str], settings: Settings, looks: Looks) -> None:
    from accelmon.telemetry.remote import Hosts

    with Hosts(hosts, settings.interval) as stream:
        from accelmon.tui.app import show_hosts

        show_hosts(stream, stream.names, settings.interval, looks)


def open_replay(replay: "Replay", theme: str | None = None, ascii_only: bool = False) -> None:
    from accelmon.tui.app import show_replay

    show_replay(replay, choose_looks(load_settings(), theme, ascii_only))
