"""Intel cards under the i915 and xe drivers, through sysfs and each process's fdinfo."""

from functools import cached_property
from pathlib import Path

from accelmon.telemetry import host, sysfs
from accelmon.telemetry.sample import Device, new_device, new_problem, without_readings
from accelmon.telemetry.sources import drm
from accelmon.telemetry.sources.base import ABSENT, DeviceLostError, Every, Probe, Rate, SourceError, scaled
from accelmon.telemetry.sources.diagnosis import OFF_THE_BUS
from accelmon.telemetry.sources.holders import describe
from accelmon.telemetry.sources.intel_memory import memory_size
from accelmon.telemetry.sysfs import entries, read_int, read_text, system_path

_INTEGRATED_AT = "0000:00:02.0"
_FILES = {  # the first that can be read is used
    "clock": ("tile0/gt0/freq0/act_freq", "drm/card*/gt_act_freq_mhz", "drm/card*/gt_cur_freq_mhz"),
    "max_clock": ("tile0/gt0/freq0/rp0_freq", "drm/card*/gt_RP0_freq_mhz"),
    "energy": ("hwmon/hwmon*/energy[12]_input",),
    "limit": ("hwmon/hwmon*/power[12]_max", "hwmon/hwmon*/power[12]_cap"),
    "temperature": ("hwmon/hwmon*/temp[12]_input",),
}


def open_intel(interval: float) -> list[Probe]:
    folders = sorted(sysfs.bound_devices("i915") + sysfs.bound_devices("xe"), key=lambda folder: folder.name)
    if not folders:
        raise SourceError(ABSENT, "Neither the i915 nor the xe driver has a card in /sys.")
    return [Card(index, folder) for index, folder in enumerate(folders)]


class Card(Probe):
    def __init__(self, index: int, folder: Path) -> None:
        self._folder = folder
        driver = read_text(system_path("proc/sys/kernel/osrelease"))
        self._row = new_device(
            f"intel:{index}", "sysfs", pci=folder.name, name=sysfs.pci_name(folder), driver=driver
        )
        self.expected = [self._row.copy()]
        self._row["load_lag_s"] = self._row["power_lag_s"] = 0.0  # both are rates since the last read
        self._shared = folder.name == _INTEGRATED_AT
        regions = ("system0", "gtt") if self._shared else ("local0", "vram0", "vram1")  # i915's, then xe's
        self._clients = drm.Clients(folder, regions)
        self._files: dict[str, Path | None] = {}
        self._power, self._slow = Rate(), Every(1.0)

    @cached_property
    def _memory_size(self) -> int | None:
        return host.machine_memory()[1] if self._shared else memory_size(self._folder)

    def _value(self, name: str, divisor: int = 1) -> float | None:
        if name not in self._files:
            found = (file for pattern in _FILES[name] for file in entries(self._folder, pattern))
            self._files[name] = next((file for file in found if read_int(file) is not None), None)
        return scaled(read_int(self._files[name]), divisor)

    def read(self) -> list[Device]:
        row = self._row
        if sysfs.is_asleep(self._folder):
            self.problems = []
            return [without_readings(row, "asleep")]
        if self._slow.due():
            self._read_limits()
        row["clock_mhz"], row["temperature_c"] = self._value("clock"), self._value("temperature", 1000)
        microjoules = self._value("energy")
        row["energy_counter_j"] = scaled(microjoules, 10**6)
        row["power_w"] = scaled(self._power.update(microjoules), 10**6)
        self._read_clients()
        return [row.copy()]

    def _read_limits(self) -> None:
        if sysfs.is_off_the_bus(self._folder):
            self._files, self._slow = {}, Every(1.0)
            raise DeviceLostError(OFF_THE_BUS)
        row = self._row
        row["memory_shared"], row["max_clock_mhz"] = self._shared, self._value("max_clock")
        row["power_limit_w"] = self._value("limit", 10**6) or None
        row["pcie"] = None if self._shared else sysfs.pcie_link(sysfs.slot_side(self._folder))
        row["memory_total_bytes"] = self._memory_size

    def _read_clients(self) -> None:
        """The driver has no figure for the whole card, so we sum over the processes that we can see."""
        row, clients = self._row, self._clients
        uses, sees_all = clients.read(), drm.sees_every_process()
        idle = sees_all and not uses and clients.is_complete and clients.has_all
        loads = [use.engines for use in uses.values() if use.engines is not None]
        memory = [use.memory_bytes for use in uses.values() if use.memory_bytes is not None]
        all_timed = clients.has_all and not clients.has_newcomer
        row["utilization_percent"] = drm.busiest(loads) if idle or (loads and all_timed) else None
        row["memory_used_bytes"] = sum(memory) if idle or (memory and clients.has_all) else None
        processes = [
            describe(pid, True, memory_bytes=use.memory_bytes, utilization_percent=use.percent, kind=use.kind)
            for pid, use in uses.items()
        ]
        row["processes"] = processes if processes or idle else None
        message = (
            f"{row['id']}'s load and memory count only your processes: root, outside a container, sees all."
        )
        self.problems = [] if sees_all else [new_problem("partial-view", message, row["id"])]
