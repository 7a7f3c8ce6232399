"""Writing a report or an export."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from accelmon.common.errors import AccelmonError, UsageError
from accelmon.common.folders import store_path


def write_output(destination: str | Path, pieces: Iterable[str]) -> None:
    """As UTF-8 whatever the locale; `-` is stdout. A file is replaced whole, or left as it was."""
    chunks = (piece.encode("utf-8", "replace") for piece in pieces)
    if destination == "-":
        sys.stdout.buffer.writelines(chunks)
        return
    path = Path(destination)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as stream:
                stream.writelines(chunks)
        elif path.resolve() == store_path().resolve():
            raise UsageError(f"{path} is where accelmon keeps its results. Write to another file.")
        else:
            _replace(path.resolve(), chunks)
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> AccelmonError:
    return AccelmonError(f"Cannot write {path}: {error.strerror or error}. Choose another place with -o.")


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_name(f".accelmon-{os.getpid()}.part")
    try:
        with draft.open("wb") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            stream.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
