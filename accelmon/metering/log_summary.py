"""What a whole log says of each device, gathered in one pass."""

from accelmon.metering.tally import Tally
from accelmon.telemetry.formats.tables import MAX_DEVICES
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Sample, all_devices, steady_time

_MOST_DOUBTS = 20


def _step_s(before: Sample, after: Sample) -> float:
    """By the monotonic clock, but that is one machine's, and starts again with it."""
    first, second = before.get("monotonic_s"), after.get("monotonic_s")
    if first is not None and second is not None and first <= second and before["host"] == after["host"]:
        return second - first
    return 1 if before["time"] is None or after["time"] is None else max(0, after["time"] - before["time"])


class Summary:
    def __init__(self) -> None:
        self.count = 0
        self.untimed = 0  # of the samples
        self.start_time: float | None = None
        self.duration_s = 0.0  # a sample with no time counts as a second, and a clock set back as nothing
        self.doubts: dict[str, str] = {}  # the first message of each code, and all that was left out
        self.tallies: dict[tuple[str | None, str], Tally] = {}  # by host and device
        self.names: dict[tuple[str | None, str], str] = {}
        self._last: Sample | None = None

    @property
    def has_clock(self) -> bool:
        return not self.untimed

    def add(self, sample: Sample) -> None:
        time, steady, host = sample["time"], steady_time(sample), sample["host"]
        if self._last is None:
            self.start_time = time
        else:
            self.duration_s += _step_s(self._last, sample)
        self.count += 1
        self.untimed += time is None
        self._last = sample
        for problem in sample["problems"]:
            if len(self.doubts) < _MOST_DOUBTS:
                code, message = problem["code"], problem["message"]
                self.doubts.setdefault(message if code == "log-left-out" else code, message)
        for device in all_devices(sample):
            key = host, device["id"]
            if key not in self.tallies:
                if len(self.tallies) == MAX_DEVICES:
                    raise FormatError(f"The log has more devices than the limit of {MAX_DEVICES:,}.")
                self.tallies[key] = Tally()
            self.tallies[key].add(steady, device)
            if device["name"]:
                self.names[key] = device["name"]
