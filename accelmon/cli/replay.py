"""`accelmon replay`."""

import sys
from pathlib import Path

import click

from accelmon.cli.options import ascii_option, columns_option, theme_option
from accelmon.cli.output import console


def _print_summary(file: str, columns: str | None) -> None:
    from accelmon.metering.log_summary import Summary
    from accelmon.reports.monitoring.replay import summary_view
    from accelmon.telemetry.formats.values import FormatError
    from accelmon.telemetry.logs import read_log

    summary, name = Summary(), Path(file).name
    try:
        for sample in read_log(file, columns):
            summary.add(sample)
    except FormatError:
        if summary.count:
            console().print(summary_view(name, summary, "This covers only the part that could be read."))
        raise
    console().print(summary_view(name, summary))


@click.command("replay", short_help="Play a saved log in the screen, or sum it up.")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@columns_option
@theme_option
@ascii_option
def replay_command(file: str, columns: str | None, theme: str | None, ascii_only: bool) -> None:
    """Play a log of `accelmon watch` or of a vendor's tool, with pause, seek and speed.

    When the output is not a terminal, or FILE is - for standard input, prints the log's summary instead.
    """
    if file == "-" or not (sys.stdin.isatty() and sys.stdout.isatty()):
        _print_summary(file, columns)
        return
    from accelmon.common.settings import load_settings
    from accelmon.tui.drawing.themes import choose_looks
    from accelmon.tui.playback.player import Replay
    from accelmon.tui.screens.replay import ReplayScreen

    with Replay(file, columns) as replay:
        ReplayScreen(replay).show(replay, choose_looks(load_settings(), theme, ascii_only))
