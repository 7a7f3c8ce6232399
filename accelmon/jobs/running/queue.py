"""Jobs on one physical device take turns, first come first served.

A ticket is a numbered file that names devices, and that its job holds open. The system lets go of it however
the job ends, so a dead job holds up no one. No lock is ever waited for, so a stopped job blocks no launch.
"""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

from accelmon.common.folders import make_private, turns_folder
from accelmon.common.processes import process_tree, start_time

if sys.platform != "win32":
    import fcntl

_SUFFIX = ".turn"
_HELD = PermissionError if sys.platform == "win32" else BlockingIOError

# A `claim` is a pinned command that does not wait. A program needs seconds to open its card, and the driver
# calls the card free until then, so other commands go by the claim. Benchmarks do not wait for one.
Kind = Literal["benchmark", "command", "claim"]


class Place(NamedTuple):
    """What a ticket says."""

    kind: Kind
    choices: Sequence[Sequence[str]]  # any one will do, with all of its devices at once
    pid: int
    started: float | None

    def wants(self, chosen: int | None) -> set[str]:
        choices = self.choices if chosen is None else [self.choices[chosen]]
        return {device for choice in choices for device in choice}


class Standing(NamedTuple):
    clear: list[int]  # the choices that no job ahead wants
    ahead: int  # jobs
    next_ahead: list[Place]  # the nearest, for each choice


def _files(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208  (pathlib's takes many times as long)
    except OSError:
        return []


def _tickets(files: Sequence[str]) -> dict[str, int | None]:
    """In order, each with the choice that it has begun on, which a second file's name tells."""
    tickets: dict[str, int | None] = {}
    for file in sorted(files):
        name, suffix, chosen = file.partition(_SUFFIX)
        if suffix and name[:12].isdecimal() and (not chosen or (chosen.isdecimal() and name in tickets)):
            tickets[name] = int(chosen) if chosen else None
    return tickets


def _is_held(folder: Path, name: str) -> bool:
    """If not, the ticket is removed."""
    path = folder / f"{name}{_SUFFIX}"
    try:
        if sys.platform == "win32":
            path.unlink()  # refused while it is open
        else:
            with path.open("rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()  # under the lock, so that a job that is just making it finds out
    except _HELD:
        return True
    except OSError:
        pass
    with suppress(OSError):
        for chosen in folder.glob(f"{path.name}?*"):
            chosen.unlink()
        (folder / name).rmdir()
    return False


def _read(folder: Path, name: str) -> Place | None:
    """None if its job has ended, or has yet to write it."""
    with suppress(OSError, ValueError, TypeError):
        if _is_held(folder, name):
            return Place(**json.loads((folder / f"{name}{_SUFFIX}").read_bytes()))
    return None


def sweep() -> None:
    """Removes the tickets of jobs that have died, which is otherwise left to the job next behind each."""
    with suppress(OSError):
        for name in _tickets(_files(folder := turns_folder())):
            _is_held(folder, name)


def queued_devices() -> dict[str, set[int]]:
    """Those that a benchmark would have to wait for, each with the processes of a command that is on it."""
    queued: dict[str, set[int]] = {}
    with suppress(OSError):
        folder = turns_folder()
        for name, chosen in _tickets(_files(folder)).items():
            place = _read(folder, name)
            # A command that still waits may be waiting for somebody else's work.
            if place and (place.kind == "benchmark" or (place.kind == "command" and chosen is not None)):
                tree = process_tree(place.pid) if place.kind == "command" else []
                for device in place.wants(chosen):
                    queued.setdefault(device, set()).update(process.pid for process in tree)
    return queued


class Ticket:
    """A place at the end of the queue, kept until `close`."""

    def __init__(self, kind: Kind, choices: Sequence[Sequence[str]]) -> None:
        self._folder = make_private(turns_folder())
        self._place = Place(kind, choices, os.getpid(), start_time(os.getpid()))
        self._others: dict[str, Place | None] = {}
        self._files: list[str] = []
        self._standing = Standing(list(range(len(choices))), 0, [])
        self._watched: set[str] = set()
        while not self._join():
            self.close()

    def _join(self) -> bool:
        """False if a later ticket got in meanwhile, as that one may not have seen ours."""
        last = max(_tickets(_files(self._folder)), default="0")
        self._name = f"{int(last[:12]) + 1:012}-{uuid4().hex}"
        self._file = (self._folder / f"{self._name}{_SUFFIX}").open("xb", buffering=0)
        try:
            if sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._file.write(json.dumps(self._place._asdict()).encode())
            return max(_tickets(os.listdir(self._folder)), default=None) == self._name  # noqa: PTH208
        except BlockingIOError:
            return False
        except OSError:
            self.close()
            raise

    @property
    def inner_queue(self) -> Path:
        """For the jobs that this one starts, which would otherwise wait for it for ever."""
        return self._folder / self._name

    def look(self) -> Standing:
        """Cheap while nothing changes: only the nearest tickets are tried, as their jobs try the rest."""
        while True:
            ended = [name for name in self._watched if not _is_held(self._folder, name)]
            self._others.update(dict.fromkeys(ended))
            if (files := _files(self._folder)) == self._files and not ended:
                return self._standing
            self._files = files
            self._take_stock(_tickets(files))

    def _take_stock(self, tickets: dict[str, int | None]) -> None:
        kind, choices = self._place.kind, self._place.choices
        ahead: list[tuple[str, Place, set[str]]] = []
        for name, chosen in tickets.items():
            if name < self._name or (name > self._name and kind == "command" and chosen is not None):
                place = self._others[name] = self._others.get(name) or _read(self._folder, name)
                if place and self._gives_way_to(name, place):
                    ahead.append((name, place, place.wants(chosen)))
        rivals = [[name for name, _, wants in ahead if wants.intersection(choice)] for choice in choices]
        self._watched = {names[-1] for names in rivals if names}
        self._standing = Standing(
            clear=[index for index, names in enumerate(rivals) if not names],
            ahead=len(set().union(*rivals)),
            next_ahead=[place for name, place, _ in ahead if name in self._watched],
        )

    def _gives_way_to(self, name: str, place: Place) -> bool:
        return self._place.kind != "benchmark" if place.kind == "claim" else name < self._name

    def begin(self, choice: int) -> None:
        """Leaves its other choices to the jobs behind."""
        with suppress(OSError):
            (self._folder / f"{self._name}{_SUFFIX}{choice}").touch()

    def close(self) -> None:
        self._file.close()
        _is_held(self._folder, self._name)
