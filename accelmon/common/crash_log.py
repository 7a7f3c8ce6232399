"""Where the tracebacks of unforeseen errors are kept."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from accelmon.common.folders import data_folder, local_folder, make_private

MAX_BYTES = 2**20
_EACH_END = 2**14  # characters kept of a long traceback


def keep(traceback: str) -> Path | None:
    """Returns the log's path, or None if no place could be written."""
    if len(traceback) > 2 * _EACH_END:
        traceback = f"{traceback[:_EACH_END]}\n[...]\n{traceback[-_EACH_END:]}"
    when, release = time.strftime("%Y-%m-%d %H:%M:%S %z"), sys.modules["accelmon"].__version__
    entry = f"{when}  accelmon {release} on {sys.platform}, Python {sys.version}\n{traceback}\n"
    for folder in (data_folder, local_folder, lambda: Path(tempfile.mkdtemp(prefix="accelmon-"))):
        with suppress(Exception):  # the fault that is being kept may be in the way here too
            return _append(make_private(folder()) / "crashes.log", entry.encode("utf-8", "replace"))
    return None


def _append(path: Path, entry: bytes) -> Path:
    with suppress(FileNotFoundError):
        if path.stat().st_size + len(entry) > MAX_BYTES:
            path.replace(path.with_suffix(".old.log"))
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
        log.write(entry)
    return path
