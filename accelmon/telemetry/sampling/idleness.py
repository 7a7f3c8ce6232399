"""How long each process has left its card unused.

The count errs short. It begins again whenever the process may have worked unseen: while the card was not
read, or while it was busy and the driver did not say with whom.
"""

import math
from typing import NamedTuple

from accelmon.telemetry.sample import Device, Process
from accelmon.telemetry.sources.base import STALE_AFTER_S

_LONGEST_INTERVAL_S = 10.0  # readings that are further apart leave too much unseen
_BUSY_PERCENT = 10
_OWN_UP_S = 3.0  # a process's load may be told this much earlier or later than its card's


class _Seen(NamedTuple):
    memory_bytes: int | None
    idle_since: float | None
    worked: bool  # it was at work just before then


_NEVER = _Seen(None, None, False)


class Idleness:
    """Of one card's processes."""

    def __init__(self, interval: float) -> None:
        self._longest_gap_s = min(interval, _LONGEST_INTERVAL_S) + STALE_AFTER_S
        self._read_at = self._claimed_at = -math.inf
        self._quiet_since: float | None = None  # the card's own load has been 0
        self._unclaimed_since: float | None = None  # it was busy, and no process has had a load since
        self._seen: dict[tuple[int, float | None, str | None], _Seen] = {}
        self._listed: list[Process] | None = None
        self._marked: list[Process] = []

    def mark(self, card: Device, now: float) -> None:
        """Takes each reading of the card, and puts `idle_s` in its processes."""
        listed, load = card["processes"], card["utilization_percent"]
        if not listed or now - self._read_at > self._longest_gap_s:
            self._seen, self._listed, self._quiet_since, self._unclaimed_since = {}, None, None, None
        self._read_at = now
        if not listed:
            return
        woke = load != 0 and self._quiet_since is not None
        if load != 0:
            self._quiet_since = None
        elif self._quiet_since is None:
            self._quiet_since = now
        if (load or 0) >= _BUSY_PERCENT and now - self._claimed_at > _OWN_UP_S:
            self._unclaimed_since = self._unclaimed_since or now
        if woke or listed is not self._listed:  # a source gives the same list until it reads another
            self._listed, self._marked = listed, self._count(listed, now)
        card["processes"] = self._marked

    def _count(self, listed: list[Process], now: float) -> list[Process]:
        if any(process["utilization_percent"] for process in listed):
            self._claimed_at, self._unclaimed_since = now, None
        # A driver that gives every process 0 while the card works cannot be taken at its word.
        trusted = now - (self._unclaimed_since or now) <= _OWN_UP_S
        before, self._seen, marked = self._seen, {}, []
        for process in listed:
            key = process["pid"], process["started"], process["slice"]
            memory, load = process["memory_bytes"], process["utilization_percent"]
            held, since, worked = before.get(key, _NEVER)
            if load:
                since, worked = now, True
            elif not (load == 0 and trusted) and self._quiet_since is None:
                since, worked = None, False
            elif since is None or memory != held:  # to take or free memory is to use the card
                since = now
            self._seen[key] = _Seen(memory, since, worked)
            # Whole seconds, so that it changes seldom. Under one, it is known only of a process seen at work.
            idle_s = None if since is None else int(now - since) or (0 if worked else None)
            marked.append(process if idle_s is None else {**process, "idle_s": idle_s})
        return marked
