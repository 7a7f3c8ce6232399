"""Whether systemd ends a user's processes when they log out, which would take detached jobs along."""

import re

from accelmon.telemetry.sysfs import entries, read_text, system_path

_FOLDERS = ("usr/lib/systemd", "usr/local/lib/systemd", "run/systemd", "etc/systemd")  # the last wins
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(Kill\w+)[ \t]*=(.*)$")
_BUILT_IN = re.compile(r"(?m)^#KillUserProcesses=(\w+)")  # the stock file shows each default, commented out


def kills_at_logout(user: str) -> bool | None:
    """By logind's files. None where there is no systemd, or they do not show how it was built."""
    if not system_path("run/systemd/system").is_dir():
        return None
    folders = [system_path(folder) for folder in _FOLDERS]
    mains = [text for folder in folders if (text := read_text(folder / "logind.conf"))]
    drop_ins = {file.name: file for folder in folders for file in entries(folder, "logind.conf.d/*.conf")}
    texts = [*mains[-1:], *(read_text(drop_ins[name]) or "" for name in sorted(drop_ins))]
    settings = {"KillUserProcesses": _BUILT_IN.findall("\n".join(mains))[:1]}
    for key, value in _ASSIGNMENT.findall("\n".join(texts)):
        settings[key] = settings.get(key, []) + value.split() if value.strip() else []
    if user in settings.get("KillExcludeUsers", ["root"]):
        return False
    if only := settings.get("KillOnlyUsers"):
        return user in only
    choices = settings["KillUserProcesses"]
    return choices[-1].lower() in ("1", "yes", "y", "true", "t", "on") if choices else None
