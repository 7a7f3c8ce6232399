"""A Mac's GPU: load and memory from ioreg, with power from powermetrics or from IOReport."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from accelmon.telemetry import host
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Device, new_problem
from accelmon.telemetry.sources import tools
from accelmon.telemetry.sources.base import (
    ABSENT,
    STALE_AFTER_S,
    UNTOLD_LAG_S,
    Probe,
    Rate,
    SourceError,
    scaled,
)
from accelmon.telemetry.sysfs import system_path

_MILLISECONDS = 400
_SAMPLES = 1500  # ten minutes, after which it ends by itself even if nothing else could end it


def _find_ioreg() -> str:
    try:
        return tools.find_tool("ioreg", "/usr/sbin")
    except SourceError as error:
        raise SourceError(ABSENT, "This is not a Mac: it has no ioreg.") from error


def open_powermetrics(interval: float) -> list[Probe]:
    ioreg = _find_ioreg()
    path = system_path("usr/bin/powermetrics")  # never from PATH, as it is run as root
    if not path.exists():
        raise SourceError(ABSENT, "powermetrics is not installed.")
    is_root = sys.platform != "win32" and os.geteuid() == 0
    power = _Powermetrics([str(path)] if is_root else [tools.find_tool("sudo", "/usr/bin"), "-n", str(path)])
    try:
        return [_Gpus(ioreg, power)]
    except SourceError:
        power.close()
        raise


def open_ioreg(interval: float) -> list[Probe]:
    ioreg = _find_ioreg()
    return [_Gpus(ioreg, _IoReport())]


class _Powermetrics:
    def __init__(self, command: list[str]) -> None:
        self._command = [*command, "-s", "gpu_power", "-f", "plist", "-b", "1"]
        self._command += ["-i", str(_MILLISECONDS), "-n", str(_SAMPLES)]
        self._start()

    def _start(self) -> None:
        self._newest: tuple[float, list[Device]] | None = None
        self._heard = threading.Event()
        self._tool = tools.Tool("powermetrics", self._command, self._take)
        self._heard.wait(tools.TIMEOUT_S)
        if not self._newest:
            self._tool.wait(0.5)
            raise self._tool.failure()

    def _take(self, lines: Iterator[str]) -> None:
        from accelmon.telemetry.formats.detect import read_samples  # slow to import, and seldom needed

        with suppress(FormatError):
            for sample in read_samples(lines):
                self._newest = time.monotonic(), sample["devices"]
                self._heard.set()
        self._heard.set()

    def add_to(self, device: Device) -> None:
        status = self._tool.wait(0)
        if status == 0:
            self._start()
        assert self._newest
        age_s = time.monotonic() - self._newest[0]
        if status or age_s > tools.TIMEOUT_S:
            raise self._tool.failure()
        device["source"] = "powermetrics"
        for newest in self._newest[1]:
            if newest["id"] == device["id"] == "apple:0" and age_s < STALE_AFTER_S:
                device["power_w"], device["clock_mhz"] = newest["power_w"], newest["clock_mhz"]
                device["power_lag_s"] = 2 * _MILLISECONDS / 1000

    def close(self) -> None:
        self._tool.close()


class _IoReport:
    """Apple's own estimate of energy, which needs no root."""

    def __init__(self) -> None:
        self._monitor: Any = None
        self._power = Rate()
        with suppress(ImportError, RuntimeError):
            from zeus_apple_silicon import AppleEnergyMonitor

            self._monitor = AppleEnergyMonitor()
            self._power.update(self._joules())
            time.sleep(0.1)  # so that the first reading has a rate

    def _joules(self) -> float | None:
        try:
            return scaled(self._monitor.get_cumulative_energy().gpu_mj, 1000) if self._monitor else None
        except (RuntimeError, ValueError):
            return None

    def add_to(self, device: Device) -> None:
        if device["id"] == "apple:0":
            device["energy_counter_j"] = joules = self._joules()
            device["power_w"], device["power_lag_s"] = scaled(self._power.update(joules), 1), 0.0

    def close(self) -> None:
        self._monitor = None


class _Gpus(tools.Polled):
    def __init__(self, ioreg: str, power: _Powermetrics | _IoReport) -> None:
        self._ioreg, self._power = ioreg, power
        super().__init__()

    def query(self) -> list[Device]:
        import platform

        from accelmon.telemetry.formats.ioreg import COMMAND

        devices = tools.query_devices("ioreg", [self._ioreg, *COMMAND[1:]])
        self.problems = []
        for device in devices:
            if device["memory_shared"]:
                device["memory_total_bytes"] = host.machine_memory()[1]
            device["driver"] = platform.mac_ver()[0] or None
            device["load_lag_s"] = UNTOLD_LAG_S
            self._power.add_to(device)
            if (
                device["id"] == "apple:0"
                and device["source"] == "ioreg"
                and device["energy_counter_j"] is None
            ):
                message = "Power is unknown: install zeus-apple-silicon, or allow `sudo -n powermetrics`."
                self.problems = [new_problem("no-power", message, device["id"])]
        return devices

    def close(self) -> None:
        self._power.close()
