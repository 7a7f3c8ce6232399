"""Which Python a worker runs in."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from accelmon.common.errors import UsageError
from accelmon.workloads.spec import BACKENDS, Backend


def _python_in(environment: Path) -> Path | None:
    places = ("Scripts/python.exe", "python.exe") if sys.platform == "win32" else ("bin/python",)
    return next((environment / place for place in places if (environment / place).is_file()), None)


def _named(python: str) -> str:
    path = Path(os.path.expanduser(python))  # noqa: PTH111  (pathlib's raises for an unknown user)
    found = _python_in(path) if path.is_dir() else shutil.which(os.path.expanduser(python))  # noqa: PTH111
    if not found:
        raise UsageError(
            f"There is no Python at {python!r}. Give an interpreter, such as .venv/bin/python, "
            "or a virtualenv's folder."
        )
    return str(Path(found).absolute())  # not resolved: a virtualenv's python is a link


def _active() -> Path | None:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        folder = os.environ.get(variable)
        if folder and (python := _python_in(Path(folder))):
            return python
    return None


def interpreters(python: str | None) -> dict[Backend, str]:
    """The one named, for everything. Else ours, but the active environment's for torch if we have none."""
    if python:
        return dict.fromkeys(BACKENDS, _named(python))
    chosen: dict[Backend, str] = dict.fromkeys(BACKENDS, sys.executable)
    if find_spec("torch") is None and (active := _active()):
        chosen["torch"] = str(active)
    return chosen
