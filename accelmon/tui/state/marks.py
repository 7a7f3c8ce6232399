"""The runs to mark under the graphs."""

from accelmon.common.machine import is_here
from accelmon.common.text import printable
from accelmon.metering.records import Result, is_command
from accelmon.tui.drawing.charts import Mark
from accelmon.tui.state.jobs import JobView

_KEPT = 400
_JOIN_S = 1.5  # cases of one workload that follow this closely make one mark


def mark_of(result: Result, chosen: bool = False) -> Mark | None:
    if not is_here(result["host"]):
        return None
    label = f"#{result['id']}" if chosen and result["id"] else printable(result["workload"])
    devices = () if is_command(result) else tuple(result["ran_on"] or ())
    return Mark(result["started"], result["ended"], label, devices, chosen)


class Marks:
    def __init__(self) -> None:
        self._ended: set[Mark] = set()

    def all(
        self, views: list[JobView], stored: list[Result], chosen: Result | None, since: float | None
    ) -> list[Mark]:
        results = [*(result for view in views for result in view.results), *stored]
        fresh = (mark_of(result) for result in results if since and result["ended"] >= since)
        self._ended = set(sorted(self._ended.union(filter(None, fresh)))[-_KEPT:])
        running = [
            Mark(began["time"], None, printable(began["case"]["workload"]), tuple(began["monitored"]))
            for view in views
            if view.follower.runs_here()
            for began, _ in view.cases
        ]
        marks: list[Mark] = []
        for mark in sorted([*self._ended, *running], key=lambda mark: (mark.devices, mark.start)):
            last = marks[-1] if marks else None
            alike = last and (last.label, last.devices) == (mark.label, mark.devices)
            if last and alike and last.end and mark.start - last.end < _JOIN_S:
                marks[-1] = last._replace(end=mark.end)
            else:
                marks.append(mark)
        return [*marks, own] if chosen and (own := mark_of(chosen, chosen=True)) else marks
