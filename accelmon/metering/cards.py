"""Which GPUs a job uses, as far as their drivers will say."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from accelmon.metering.records import Scope
from accelmon.metering.rules import company
from accelmon.telemetry.sample import Device

_CONTEXT_BYTES = 100 * 2**20  # less than any compute context takes
_IDLE_PERCENT = 1


@dataclass
class CardUse:
    """One card over the whole job."""

    held: bool = False  # the driver named one of the job's processes
    shared: bool = False  # it named another
    anonymous: bool = False  # it named a process that may be the job's, as in a container
    silent: bool = False  # it named nobody, though the card may have been in use
    worked: bool = False  # its load rose above idle, or could not be read
    filled: bool = False  # its memory rose by a context's worth
    first_bytes: int | None = None
    peak_own_bytes: int | None = None

    @property
    def probable(self) -> bool:
        return self.anonymous or (self.silent and self.filled)

    @property
    def untouched(self) -> bool:
        """The job certainly gave it no work."""
        return not self.worked or not (self.held or self.anonymous or self.silent)

    def add(self, card: Device, own_pids: Collection[int]) -> int | None:
        """Returns the job's memory on the card, where the driver says."""
        if card["status"] == "asleep":
            return None
        load, used = card["utilization_percent"], card["memory_used_bytes"]
        busy = load is None or load > _IDLE_PERCENT
        own, others, unrecognised, _ = company(card, own_pids)
        self.worked |= busy
        self.held |= bool(own)
        self.shared |= bool(others)
        self.anonymous |= bool(unrecognised)
        self.silent |= card["processes"] is None or (busy and not card["processes"])
        if used is not None:
            self.first_bytes = used if self.first_bytes is None else self.first_bytes
            self.filled |= used - self.first_bytes > _CONTEXT_BYTES
        sizes = [process["memory_bytes"] for process in own if process["memory_bytes"] is not None]
        if not own or len(sizes) < len(own):
            return None
        self.peak_own_bytes = max(sum(sizes), self.peak_own_bytes or 0)
        return sum(sizes)


class Cards:
    def __init__(self) -> None:
        self.pinned: Sequence[str] = ()  # the monitored devices that the job is confined to, if known
        self.uses: dict[str, CardUse] = {}
        self.memory_bytes: int | None = None  # the job's, over all its cards, when it last had any
        self.peak_memory_bytes: int | None = None
        self.memory_scope: Scope | None = None

    @property
    def used(self) -> list[str]:
        """Those that the job holds, or else those that it most likely does."""
        held = [card for card, use in self.uses.items() if use.held]
        allowed = {card: use for card, use in self.uses.items() if not self.pinned or card in self.pinned}
        return held or [
            card for card, use in allowed.items() if use.probable or (self.pinned and not use.untouched)
        ]

    @property
    def alone_bytes(self) -> dict[str, int]:
        """The job's peak memory on each card where the driver says that nobody else was."""
        return {
            card: use.peak_own_bytes
            for card, use in self.uses.items()
            if not use.shared and use.peak_own_bytes is not None
        }

    def add(self, cards: Sequence[Device], own_pids: Collection[int]) -> None:
        own = [self.uses.setdefault(card["id"], CardUse()).add(card, own_pids) for card in cards]
        scope: Scope = "process"
        sizes = [size for size in own if size is not None]
        if not sizes and self.memory_scope != "process":
            scope, used = "device", self.used
            sizes = [size for card in cards if card["id"] in used and (size := card["memory_used_bytes"])]
        if sizes:
            earlier = self.peak_memory_bytes if scope == self.memory_scope else None
            self.memory_bytes, self.memory_scope = sum(sizes), scope
            self.peak_memory_bytes = max(self.memory_bytes, earlier or 0)
