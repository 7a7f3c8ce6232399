"""Where accelmon keeps things. No function here creates its folder."""

import os
from pathlib import Path

import platformdirs


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def data_folder() -> Path:
    return _from_environment("ACCELMON_HOME") or platformdirs.user_data_path("accelmon", appauthor=False)


def cache_folder() -> Path:
    home = _from_environment("ACCELMON_HOME")
    return home / "cache" if home else platformdirs.user_cache_path("accelmon", appauthor=False)


def config_folder() -> Path:
    return _from_environment("ACCELMON_CONFIG") or platformdirs.user_config_path("accelmon", appauthor=False)
