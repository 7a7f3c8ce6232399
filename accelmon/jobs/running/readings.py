"""One sampler, read by whichever meters are at work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from accelmon.metering.meter import Meter
from accelmon.telemetry.sample import Sample
from accelmon.telemetry.sampler import Sampler

INTERVAL_S = 0.1


class SharedSampler:
    def __init__(self) -> None:
        self.latest: Sample | None = None
        self._meters: set[Meter] = set()
        self._sampler = Sampler(INTERVAL_S)
        threading.Thread(target=self._pump, daemon=True).start()

    def _pump(self) -> None:
        for sample in self._sampler:
            self.latest = sample
            for meter in list(self._meters):
                meter.add(sample)

    @contextmanager
    def into(self, meter: Meter) -> Iterator[None]:
        if self.latest:
            meter.add(self.latest)
        self._meters.add(meter)
        try:
            yield
        finally:
            self._meters.discard(meter)

    def close(self) -> None:
        self._sampler.close()
