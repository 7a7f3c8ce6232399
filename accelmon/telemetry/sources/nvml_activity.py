"""An NVIDIA card's real activity and its slices': each figure from the best source that it has."""

import math
import time
from typing import Any, cast

from accelmon.telemetry.sample import Device, Slice
from accelmon.telemetry.sources.nvml_calls import Calls
from accelmon.telemetry.sources.nvml_gpm import SHARES, TRAFFIC, Gpm, has_gpm
from accelmon.telemetry.sources.nvml_traffic import Traffic

# The time between GPM's samples, and the least lag that is claimed, so that it seldom changes.
_PACE, _THRIFTY_PACE = (0.15, 0.4), (0.95, 2.4)
_NOTHING = dict.fromkeys(["sm_activity_percent", "tensor_activity_percent", *TRAFFIC, "activity_lag_s"])


class Activity:
    """A sliced card has no activity of its own, only its link's traffic."""

    def __init__(self, calls: Calls, sliced: bool, thrifty: bool) -> None:
        self._calls, self._thrifty = calls, thrifty
        self._period_s, self._least_lag_s = _THRIFTY_PACE if thrifty else _PACE
        self._has_gpm = has_gpm(calls.handle)
        self._gpm = Gpm(calls.handle) if self._has_gpm and not sliced else None
        self._traffic: Traffic | None = None
        self._instances: dict[tuple[int, tuple[str | None, ...]], Gpm] = {}  # by id, and its slices' UUIDs

    def fill(self, row: Device) -> None:
        now, since, figures = time.monotonic(), math.inf, cast(dict[str, Any], row)
        figures |= _NOTHING
        if gpm := self._gpm:
            gpm.update(now, self._period_s)
            plain_memory, since = row["memory_activity_percent"], gpm.since
            figures |= gpm.figures
            if row["sm_activity_percent"] is None or row["memory_activity_percent"] is None:
                row["memory_activity_percent"] = plain_memory
        if not gpm or (gpm.figures and row["pcie_received_bytes_per_s"] is None):
            self._traffic = traffic = self._traffic or Traffic(self._calls, row["pcie"], self._thrifty)
            traffic.update(now)
            figures |= traffic.figures
            since = min(since, traffic.since)
        elif self._traffic:
            self._close_traffic()
        if since < math.inf:
            reach_s = now - since
            is_usual = reach_s <= self._least_lag_s
            row["activity_lag_s"] = self._least_lag_s if is_usual else math.ceil(10 * reach_s) / 10

    def fill_slices(self, slices: list[Slice]) -> None:
        """Compute instances share their GPU instance's counters, as they do its memory."""
        groups: dict[int, list[Slice]] = {}
        for part in slices if self._has_gpm else ():
            if part["gpu_instance"] is not None:
                groups.setdefault(part["gpu_instance"], []).append(part)
        # An id is used again when MIG is reconfigured, and its counters then start anew.
        present = {(id, tuple(part["uuid"] for part in parts)): parts for id, parts in groups.items()}
        for gone in self._instances.keys() - present.keys():
            self._instances.pop(gone).close()
        for key, parts in present.items():
            if key not in self._instances:
                self._instances[key] = Gpm(self._calls.handle, key[0])
            gpm = self._instances[key]
            gpm.update(time.monotonic())
            for part in parts:
                cast(dict[str, Any], part).update({share: gpm.figures.get(share) for share in SHARES})

    def _close_traffic(self) -> None:
        if self._traffic:
            self._traffic.close()
        self._traffic = None

    def close(self) -> None:
        self._close_traffic()
        for gpm in filter(None, [self._gpm, *self._instances.values()]):
            gpm.close()
