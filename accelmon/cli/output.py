"""Printing."""

import json
import sys
from typing import TYPE_CHECKING

from accelmon.common.settings import Settings, load_settings
from accelmon.common.text import printable_lines

if TYPE_CHECKING:
    from rich.console import Console

_PIPE_WIDTH = 240


def print_json(record: object) -> None:
    print(json.dumps(record, allow_nan=False), flush=True)


def warn(message: str) -> None:
    print(printable_lines(message), file=sys.stderr, flush=True)


def console(stderr: bool = False) -> "Console":
    """Reads no markup, so that outside text stays text, and does not squeeze tables into a pipe."""
    from rich.console import Console  # slow to import, and --json has no use for it

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def user_settings() -> Settings:
    """The settings, with a word on stderr if the file is bad."""
    settings = load_settings()
    if settings.fault:
        warn(settings.fault)
    return settings
