"""The ranks that run one case together."""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlsplit
from urllib.request import url2pathname

import torch
from torch import distributed

from accelmon.workloads.bench import Bench, CaseFailed, Rank, Unsupported

_PATIENCE = timedelta(minutes=30)  # ranks wait while the first downloads, compiles or is timed alone
_LAST_WORD_S = 5
_LOOPBACK = {"linux": "lo", "darwin": "lo0"}
_DEVICE_BACKENDS = {"cuda": "nccl", "xpu": "xccl"}


@dataclass(frozen=True)
class Team:
    device: torch.device
    index: int = 0
    count: int = 1
    backend: str | None = None

    def gather(self, values: Sequence[float]) -> list[list[float]]:
        """Every rank's values, in order of rank. Returns once all have called it."""
        if self.count == 1:
            return [list(values)]
        table = torch.zeros(self.count, len(values))
        table[self.index] = torch.tensor(values)
        table = table if self.backend == "gloo" else table.to(self.device)
        distributed.all_reduce(table)
        return table.tolist()

    def wait_for_all(self) -> None:
        self.gather([0])


def choose_backend(places: Sequence[Sequence[str]]) -> str:
    """From each rank's device type and identity. A vendor's library needs a card of its own for each rank."""
    types = {device_type for device_type, _ in places}
    if "mps" in types:
        raise Unsupported("torch.distributed cannot use mps. Run this case on one device.")
    apart = len({identity for _, identity in places}) == len(places)
    backend = _DEVICE_BACKENDS.get(types.pop()) if len(types) == 1 and apart else None
    return backend if backend and distributed.is_backend_available(backend) else "gloo"


def open_store(rank: Rank) -> "distributed.Store":
    """Where the ranks meet: a file on one machine, or torchrun's store."""
    url = urlsplit(rank["rendezvous"])
    store: distributed.Store
    if url.scheme == "file":
        if sys.platform in _LOOPBACK:
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = _LOOPBACK[sys.platform]
        store = distributed.FileStore(
            url2pathname(url.path), rank["count"]
        )  # torch would not unquote the URL
    else:
        shared, _, _ = next(distributed.rendezvous(rank["rendezvous"], rank["index"], rank["count"]))
        # torchrun may keep one store through all its restarts.
        store = distributed.PrefixStore(f"accelmon/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", shared)
    store.set_timeout(_PATIENCE)
    return store


def _join(bench: Bench, rank: Rank) -> Team:
    if not distributed.is_available():
        raise Unsupported("This build of torch has no torch.distributed. Run this case on one device.")
    device, index, count = bench.handle, rank["index"], rank["count"]
    bench.progress(None, "waiting for the other ranks")
    store = open_store(rank)
    identity = bench.device["uuid"] or f"{os.environ.get('GROUP_RANK')}/{device}"
    store.set(f"place/{index}", json.dumps([device.type, identity]))
    backend = choose_backend([json.loads(store.get(f"place/{other}")) for other in range(count)])
    distributed.init_process_group(backend, store=store, rank=index, world_size=count, timeout=_PATIENCE)
    return Team(device, index, count, backend)


@contextmanager
def joined(bench: Bench) -> Iterator[Team]:
    if bench.rank is None or bench.rank["count"] == 1:
        yield Team(bench.handle)
        return
    try:
        team = _join(bench, bench.rank)
        yield team
        team.wait_for_all()
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        # Most likely another rank died. Only the first error is shown, so let it be that one's.
        time.sleep(_LAST_WORD_S)
        raise CaseFailed(f"The ranks could not reach each other: {error}") from error
    # Not after an error: closing the connections would make the others fail before this rank has said why.
    distributed.destroy_process_group()
