"""Which machine this is, to the jobs and readings that name one.

A Mac takes its name from each network that it joins, so it notes down the names that it has had. A name is
that of the Mac that last had it, since several may share a home folder.
"""

import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from accelmon.common.folders import data_folder, make_private


def host_name() -> str:
    name = socket.gethostname()
    if mac := _mac_id():
        _note_down(_owner_file(name), mac)
    return name


def is_here(host: str | None) -> bool:
    """Is that name, from a job, a result or a sample, this machine's?"""
    if host == host_name():
        return True
    return bool(host and _mac_id() and _owner(_owner_file(host)) == _mac_id())


def lasting_host_name() -> str:
    """For the name of a file that is this machine's alone."""
    return mac.hex() if (mac := _mac_id()) else quote(socket.gethostname(), safe="", errors="replace")


@cache
def _mac_id() -> bytes | None:
    """The hardware's UUID. None on any other system, whose name is trusted to stay."""
    if sys.platform == "darwin":
        import ctypes

        found, patience = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(1, 0)  # a second
        ask = getattr(ctypes.CDLL(None), "gethostuuid", None)
        if ask and ask(found, patience) == 0:
            return found.raw
    return None


def _owner_file(name: str) -> Path:
    return data_folder() / "hosts" / f"{quote(name, safe='', errors='replace')}.id"


def _owner(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


@cache
def _note_down(path: Path, mac: bytes) -> None:
    if _owner(path) != mac:
        with suppress(OSError):
            make_private(path.parent)
            path.write_bytes(mac)
