"""Theme files, and which one the user chose."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from accelmon.common.errors import AccelmonError, unknown
from accelmon.common.folders import config_folder, data_folder
from accelmon.common.settings import Settings, read_toml, settings_path

DEFAULT, TERMINAL = "dark", "terminal"

_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_NAMES = ("default", "dim", *_HUES, *(f"bright_{hue}" for hue in _HUES))
_PACKAGE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Theme:
    background: str
    surface: str  # behind graphs and dialogs
    selection: str
    border: str
    text: str
    muted: str
    accent: str
    good: str
    warning: str
    bad: str
    graphs: list[str]  # the devices take these in turn


@dataclass
class Looks:
    themes: dict[str, Theme]
    theme: str | None = None  # None: the default for this terminal
    ascii_only: bool = False
    redraws_per_second: float = 4
    faults: list[str] = field(default_factory=list)  # in the user's files


def choose_looks(settings: Settings, theme: str | None, ascii_only: bool) -> Looks:
    """A theme named on the command line must exist. A bad file only gives the defaults and a fault."""
    themes, faults = load_themes()
    faults += [settings.fault] if settings.fault else []
    if settings.theme and settings.theme not in themes:
        faults.append(f"{settings_path()}: {unknown('theme', settings.theme, themes)} Using the default.")
    if theme and theme not in themes and not (config_folder() / "themes" / f"{theme}.toml").is_file():
        raise unknown("theme", theme, themes)
    theme = theme or _preferred(settings.theme)
    usable = theme if theme in themes else None
    return Looks(themes, usable, ascii_only or settings.ascii, settings.redraws_per_second, faults)


def load_themes() -> tuple[dict[str, Theme], list[str]]:
    """The themes by name, and a line for each file that was set aside."""
    wheel = _PACKAGE / "_themes"
    shipped = wheel if wheel.is_dir() else _PACKAGE.parent / "themes"
    defaults = read_toml(shipped / f"{DEFAULT}.toml")
    themes, faults = {DEFAULT: Theme(**defaults)}, []
    for path in [*sorted(shipped.glob("*.toml")), *sorted((config_folder() / "themes").glob("*.toml"))]:
        try:
            themes[path.stem] = Theme(**defaults | _checked(read_toml(path)))
        except AccelmonError as error:
            faults.append(f"{path}: {error} That theme is left out.")
    return themes, faults


def _checked(values: dict[str, Any]) -> dict[str, Any]:
    keys = [each.name for each in fields(Theme)]
    for key, value in values.items():
        if key not in keys:
            raise unknown("key", key, keys)
        if key == "graphs" and not (isinstance(value, list) and value):
            raise AccelmonError(f"graphs must be a list of one or more colours, not {value!r}.")
        for colour in value if key == "graphs" else [value]:
            if colour not in _NAMES and not (
                isinstance(colour, str) and re.fullmatch("#[0-9a-fA-F]{6}", colour)
            ):
                raise AccelmonError(f'{key} must be a colour such as "#6cb6ff" or "cyan", not {colour!r}.')
    return values


def _choice_path() -> Path:
    return data_folder() / "theme"


def keep_choice(name: str) -> None:
    with suppress(OSError):  # a read-only home costs only the memory of it
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _choice_path().write_text(name, encoding="utf-8")


def _preferred(from_settings: str | None) -> str | None:
    """The one last chosen in the screen or the one in the settings, whichever was written later."""
    try:
        if from_settings and settings_path().stat().st_mtime > _choice_path().stat().st_mtime:
            return from_settings
        return _choice_path().read_text(encoding="utf-8")
    except (OSError, ValueError):
        return from_settings
