"""An NVIDIA card's real activity and its slices': each figure from the best source that it has."""

import math
import time
from typing import Any, NamedTuple, cast

from accelmon.telemetry.sample import Link, Slice
from accelmon.telemetry.sources.base import Every
from accelmon.telemetry.sources.nvml_calls import Calls
from accelmon.telemetry.sources.nvml_gpm import TRAFFIC, Gpm, has_gpm
from accelmon.telemetry.sources.nvml_traffic import Traffic


class _Pace(NamedTuple):
    rest_s: float  # between looks at the sources
    period_s: float  # between GPM's samples
    lag_s: float  # the least that is claimed, so that it seldom changes


_PROMPT, _THRIFTY = _Pace(0.0, 0.15, 0.4), _Pace(0.5, 0.9, 2.7)


class Activity:
    """A sliced card has no activity of its own, only its link's traffic."""

    def __init__(self, calls: Calls, sliced: bool, thrifty: bool) -> None:
        self._calls, self._thrifty = calls, thrifty
        self._pace = _THRIFTY if thrifty else _PROMPT
        self._look = Every(self._pace.rest_s)
        self._has_gpm = has_gpm(calls.handle)
        self._gpm = Gpm(calls.handle) if self._has_gpm and not sliced else None
        self._traffic: Traffic | None = None
        self._instances: dict[tuple[int, tuple[str | None, ...]], Gpm] = {}  # by id, and its slices' UUIDs
        self._figures: dict[str, float] = {}

    def read(self, link: Link | None) -> dict[str, float]:
        """Those of a Device's keys that are known."""
        if not self._look.due():
            return self._figures
        now, since, gpm = time.monotonic(), math.inf, self._gpm
        figures: dict[str, float] = {}
        if gpm:
            gpm.update(now, self._pace.period_s)
            figures, since = gpm.figures.copy(), gpm.since
            if "sm_activity_percent" not in figures:  # the sign of which lag memory activity has
                figures.pop("memory_activity_percent", None)
        if not gpm or (gpm.has_tried and not figures.keys() >= TRAFFIC.keys()):
            self._traffic = traffic = self._traffic or Traffic(self._calls, link, self._thrifty)
            traffic.update(now)
            figures |= traffic.figures
            since = min(since, traffic.since)
        else:
            self._close_traffic()
        if figures:
            reach_s = now + self._pace.rest_s - since
            figures["activity_lag_s"] = max(self._pace.lag_s, math.ceil(10 * reach_s) / 10)
        self._figures = figures
        return figures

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
                cast(dict[str, Any], part).update(gpm.figures)

    def _close_traffic(self) -> None:
        if self._traffic:
            self._traffic.close()
        self._traffic = None

    def close(self) -> None:
        self._close_traffic()
        for gpm in filter(None, [self._gpm, *self._instances.values()]):
            gpm.close()
