"""Reads the cards in two ways at once, and keeps it all: through the sampler, and through vendors' tools."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection

from accelmon.telemetry.sample import Device
from accelmon.telemetry.sampler import Sampler, is_starting
from accelmon.telemetry.sources.base import SourceError
from accelmon.telemetry.sources.peers import Look, Peer

POLL_S = 0.05
_REST_S = 0.5  # between runs of a tool
_FIRST_SAMPLE_S = 30.0


class Watch:
    def __init__(self, vendors: Collection[str]) -> None:
        self.series: dict[str, list[tuple[float, Device]]] = defaultdict(list)  # by card
        self.looks: dict[str, list[Look]] = defaultdict(list)  # by vendor
        self.missing: dict[str, str] = {}  # why a vendor has no tool
        self._vendors = vendors
        self._ready, self._closed = threading.Event(), threading.Event()
        self._sampler = Sampler(POLL_S, complete=True)
        self._threads = [threading.Thread(target=self._sample, daemon=True)]

    def __enter__(self) -> "Watch":
        self._threads[0].start()
        self._ready.wait(_FIRST_SAMPLE_S)
        for vendor in self._vendors:
            try:
                peer = Peer(vendor)
            except SourceError as error:
                self.missing[vendor] = str(error)
                continue
            self._threads.append(threading.Thread(target=self._look, args=[vendor, peer], daemon=True))
            self._threads[-1].start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._sampler.close()
        for thread in self._threads:
            thread.join(1)

    def await_looks(self, count: int, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            if all(
                len(self.looks[vendor]) >= count for vendor in self._vendors if vendor not in self.missing
            ):
                return
            time.sleep(POLL_S)

    def _sample(self) -> None:
        for sample in self._sampler:
            for card in sample["devices"]:
                self.series[card["id"]].append((sample["monotonic_s"] or 0, card))
            if not is_starting(sample):
                self._ready.set()

    def _look(self, vendor: str, peer: Peer) -> None:
        while not self._closed.wait(_REST_S):
            self.looks[vendor].append(peer.look())
