"""Where accelmon keeps things."""

import os
import sys
from pathlib import Path

import platformdirs


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def data_folder() -> Path:
    return _from_environment("ACCELMON_HOME") or platformdirs.user_data_path("accelmon", appauthor=False)


def store_path() -> Path:
    return data_folder() / "results.sqlite"


def cache_folder() -> Path:
    home = _from_environment("ACCELMON_HOME")
    return home / "cache" if home else platformdirs.user_cache_path("accelmon", appauthor=False)


def config_folder() -> Path:
    return _from_environment("ACCELMON_CONFIG") or platformdirs.user_config_path("accelmon", appauthor=False)


def local_folder() -> Path:
    """This user's, on this host, even where the home folder is shared."""
    if sys.platform == "win32":
        return platformdirs.user_runtime_path("accelmon", appauthor=False)
    # Not TMPDIR or XDG_RUNTIME_DIR: they differ between one user's logins, or go at logout.
    folder = Path(f"/tmp/accelmon-{os.getuid()}")
    if os.path.lexists(folder) and folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder


def turns_folder() -> Path:
    return _from_environment("ACCELMON_TURNS") or local_folder() / "turns"


def make_private(folder: Path) -> Path:
    """Creates the folder and its missing parents, for their owner only."""
    if not folder.parent.exists():
        make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
