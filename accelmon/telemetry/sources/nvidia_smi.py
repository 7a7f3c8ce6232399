"""NVIDIA cards through one long-lived nvidia-smi, for where NVML cannot be loaded."""

import os
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from accelmon.telemetry.formats.values import index, pci_address, reading
from accelmon.telemetry.sample import Device, Process, new_device, new_problem, without_readings
from accelmon.telemetry.sources import tools
from accelmon.telemetry.sources.base import STALE_AFTER_S, Probe, SourceError
from accelmon.telemetry.sources.diagnosis import OFF_THE_BUS
from accelmon.telemetry.sources.holders import describe, drivers_share_our_pids
from accelmon.telemetry.sources.pace import INSTANT_POWER_LAG_S, MEAN_POWER_LAG_S, LoadPace
from accelmon.telemetry.sysfs import bound_devices, is_asleep, pci_name, system_path

_NAME = "nvidia-smi"
_FASTEST_S, _SLOWEST_S = 0.1, 1.0
_PROCESSES_S = 2.0
_LOST = re.compile(r"Unable to determine the device handle for GPU ?(?:\d+: )?([\dA-Fa-f:]+\.\d)")


def find() -> str:
    windows, programs = (
        os.environ.get("WINDIR", "C:/Windows"),
        os.environ.get("PROGRAMFILES", "C:/Program Files"),
    )
    folders = [f"{windows}/System32", f"{programs}/NVIDIA Corporation/NVSMI"] if os.name == "nt" else []
    return tools.find_tool(_NAME, str(system_path("usr/lib/wsl/lib")), *folders)


def offered_fields(path: str) -> list[str]:
    """One field that the driver does not know would fail the whole query."""
    from accelmon.telemetry.formats.nvidia_csv import FIELDS  # slow to import, and seldom needed

    offered, tool = tools.run_tool(_NAME, [path, "--help-query-gpu"])
    fields = [field for field in FIELDS if f'"{field}"' in offered]
    if "index" not in fields:
        raise tool.failure()
    return fields


def open_nvidia_smi(interval: float) -> list[Probe]:
    return [_NvidiaSmi(find(), min(max(interval, _FASTEST_S), _SLOWEST_S))]


class _Loop:
    """The newest row of each card."""

    def __init__(self, path: str, selection: list[str], interval: float) -> None:
        from accelmon.telemetry.formats.nvidia_csv import Columns

        self._fields = offered_fields(path)
        self._columns = Columns(self._fields)
        self._paces: dict[str, LoadPace] = defaultdict(LoadPace)
        self._power_lag_s = INSTANT_POWER_LAG_S if "power.draw.instant" in self._fields else MEAN_POWER_LAG_S
        self.rows: dict[str, tuple[float, Device]] = {}
        self.lost: set[str] = set()
        self._all_in = threading.Event()
        query = [f"--query-gpu={','.join(self._fields)}", "--format=csv,noheader,nounits", *selection]
        line_buffered = ["stdbuf", "-oL"] if shutil.which("stdbuf") else []
        command = [*line_buffered, path, *query, "-lms", str(round(interval * 1000))]
        self.tool = tools.Tool(_NAME, command, self._take)
        self._all_in.wait(tools.TIMEOUT_S)
        if not self.rows:
            self.tool.wait(0.5)
            raise self.tool.failure()

    def _take(self, lines: Iterator[str]) -> None:
        for line in lines:
            cells = line.strip().split(", ")
            if lost := _LOST.search(line):
                self.lost |= {pci_address(lost[1]) or ""}
            elif len(cells) == len(self._fields) and line.endswith("\n"):
                self._take_row(cells)
        self._all_in.set()

    def _take_row(self, cells: list[str]) -> None:
        device = self._columns.device(cells)
        if not device["id"]:
            return
        pace, now = self._paces[device["id"]], time.monotonic()
        # Rows that were held up on their way come in a rush, and say nothing of the sensor.
        if device["utilization_percent"] is not None and now - self.rows.get(device["id"], (0,))[0] > 0.05:
            pace.take_reading(now, (device["utilization_percent"], device["memory_activity_percent"]))
        device["load_lag_s"], device["power_lag_s"] = pace.lag_s, self._power_lag_s
        repeated = device["id"] in self.rows
        self.rows = self.rows | {device["id"]: (now, device)}  # a copy, for the reading thread
        self.lost = self.lost - {device["pci"]}
        if repeated or len(self.rows) == index(self._columns.cell(cells, "count")):
            self._all_in.set()


class _Processes:
    """The loop cannot list processes, so they are asked for apart, when a card's memory has changed."""

    def __init__(self, path: str) -> None:
        self._command = [
            path,
            "--query-compute-apps=gpu_uuid,pid,used_memory",
            "--format=csv,noheader,nounits",
        ]
        self._rows: list[list[str]] | None = None
        self._asked_for: object = None
        self._next_at = 0.0
        self._asker: threading.Thread | None = None

    def refresh(self, memory: object, selection: list[str]) -> None:
        if memory == self._asked_for or time.monotonic() < self._next_at:
            return
        first = self._asker is None
        self._asked_for, self._next_at = memory, float("inf")
        self._asker = threading.Thread(target=self._ask, args=[selection], daemon=True)
        self._asker.start()
        self._asker.join(1.0 if first else 0)

    def _ask(self, selection: list[str]) -> None:
        rows = None
        with suppress(SourceError):
            output, tool = tools.run_tool(_NAME, [*self._command, *selection])
            rows = [line.split(", ") for line in output.splitlines()] if tool.wait(0) == 0 else None
        self._rows, self._next_at = rows, time.monotonic() + _PROCESSES_S

    def on(self, uuid: str | None) -> list[Process] | None:
        rows = self._rows
        if rows is None:
            return None
        found = [
            describe(pid, kind="compute", memory_bytes=reading("memory_used_bytes", row[2], "mib"))
            for row in rows
            if len(row) == 3 and row[0] == uuid and (pid := index(row[1])) is not None
        ]
        return found if found or drivers_share_our_pids() else None  # it hides those outside a container


class _NvidiaSmi(Probe):
    def __init__(self, path: str, interval: float) -> None:
        self._path, self._interval = path, interval
        self._on_bus = {folder: pci_name(folder) for folder in bound_devices("nvidia")}
        self._processes = _Processes(path)
        self._loop: _Loop | None = None
        self._asleep: list[Device] | None = None
        self._selection: list[str] = []
        self.read()

    def close(self) -> None:
        if self._loop:
            self._loop.tool.close()

    def _follow_sleep(self) -> list[Device]:
        """The rows of the sleeping cards, which the loop is kept away from."""
        asleep = [
            new_device(f"nvidia:{number}", _NAME, name=name, pci=folder.name, status="asleep")
            for number, (folder, name) in enumerate(self._on_bus.items())
            if is_asleep(folder)
        ]
        if asleep != self._asleep:
            self.close()
            awake = [f.name for f in self._on_bus if all(f.name != row["pci"] for row in asleep)]
            self._selection = [f"--id={','.join(awake)}"] if asleep else []
            self._loop = _Loop(self._path, self._selection, self._interval) if awake or not asleep else None
            self._asleep = asleep
        return asleep

    def read(self) -> list[Device]:
        devices = self._follow_sleep() + (self._awake(self._loop) if self._loop else [])
        self.problems = [
            new_problem("device-lost", f"The card at {pci} {OFF_THE_BUS}")
            for pci in sorted(self._loop.lost if self._loop else ())
        ]
        return sorted(devices, key=lambda device: (len(device["id"]), device["id"]))

    def _awake(self, loop: _Loop) -> list[Device]:
        rows, now = loop.rows.values(), time.monotonic()
        if loop.tool.wait(0) is not None or now - max(at for at, _ in rows) > tools.TIMEOUT_S:
            raise loop.tool.failure()
        self._processes.refresh([device["memory_used_bytes"] for _, device in rows], self._selection)
        devices = []
        for at, device in rows:
            if device["status"] == "lost" or device["pci"] in loop.lost:
                devices.append(without_readings(device, "lost", now - at))
            elif now - at > STALE_AFTER_S + self._interval:
                devices.append(without_readings(device, "stale", now - at))
            else:
                devices.append(
                    {**device, "age_s": round(now - at, 3), "processes": self._processes.on(device["uuid"])}
                )
        return devices + self._never_seen(loop, devices)

    def _never_seen(self, loop: _Loop, devices: list[Device]) -> list[Device]:
        """Cards that were lost from the start. They take the numbers that the others leave free."""
        taken = {device["id"] for device in devices + (self._asleep or [])}
        free = (name for number in range(1000) if (name := f"nvidia:{number}") not in taken)
        missing = sorted(loop.lost - {device["pci"] for device in devices})
        return [new_device(next(free), _NAME, pci=pci, status="lost") for pci in missing]
