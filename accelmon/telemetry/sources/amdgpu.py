"""AMD cards through amdgpu's sysfs."""

import re
from collections.abc import Mapping
from pathlib import Path

from accelmon.common.text import printable
from accelmon.telemetry import sysfs
from accelmon.telemetry.formats import gpu_metrics
from accelmon.telemetry.formats.values import amd_power
from accelmon.telemetry.sample import Device, Process, new_device, without_readings
from accelmon.telemetry.sources.base import (
    ABSENT,
    UNTOLD_LAG_S,
    DeviceLostError,
    Every,
    Probe,
    SourceError,
    percent,
    scaled,
)
from accelmon.telemetry.sources.diagnosis import OFF_THE_BUS
from accelmon.telemetry.sources.drm import Clients
from accelmon.telemetry.sources.holders import describe
from accelmon.telemetry.sources.kfd import Kfd
from accelmon.telemetry.sysfs import entries, read_int, read_table, read_text, system_path

_INSTANT_LAG_S = 0.1
_PER_PROCESS_S = 0.002  # allowed for a listing, so that a crowd is not taken for a card that hangs
_NO_VALUE = 0xFFFF  # in the firmware's tables, which reaches hwmon multiplied by the unit


def open_amdgpu(interval: float) -> list[Probe]:
    """By PCI device, so that an MI300's partitions and a server's management chip are not taken for cards."""
    folders = sysfs.bound_devices("amdgpu")
    if not folders:
        raise SourceError(ABSENT, "The amdgpu driver has no card in /sys.")
    if not any(sysfs.is_asleep(folder) or (folder / "mem_info_vram_total").exists() for folder in folders):
        raise SourceError(
            "source-failed", "amdgpu's files in /sys are hidden, or the kernel is older than 5.2."
        )
    kfd = Kfd()
    return [Card(index, folder, kfd) for index, folder in enumerate(folders)]


def _sensor(path: str | None, unit: int) -> float | None:
    value = read_int(path)
    return None if value is None or value == _NO_VALUE * unit else round(value / unit, 3)


def _marketing_name(folder: Path) -> str | None:
    """libdrm's table tells apart the cards that share a chip, by their revision."""
    model, revision = (read_text(folder / name) for name in ("device", "revision"))
    if not model or not revision:
        return None
    table = (sysfs.read_bytes("/usr/share/libdrm/amdgpu.ids", 2**20) or b"").decode("utf-8", "replace")
    found = re.search(rf"(?mi)^{re.escape(model[2:])},\s*{re.escape(revision[2:])},\s*(.+)$", table)
    return found[1] if found else None


class Holders:
    """Who holds a card: ROCm's processes from KFD, which anyone may read, and those that draw from DRM."""

    def __init__(self, card: Path, is_apu: bool, kfd: Kfd) -> None:
        nodes = sysfs.kfd_nodes(card.name)
        self._kfd_ids = [gpu_id for node in nodes if (gpu_id := read_int(node / "gpu_id"))]
        self._kfd = kfd
        self._is_hidden = not nodes and sysfs.is_denied(card.name)  # KFD keeps it from our cgroup
        self._is_apu = is_apu
        self._clients = Clients(card, ("vram", "gtt") if is_apu else ("vram",), by_turns=True)

    def read(self) -> list[Process] | None:
        computing: Mapping[int, int | None] = self._kfd.on(self._kfd_ids)
        uses = self._clients.read(skip=() if self._is_apu else computing)
        if self._is_apu:  # KFD's figure leaves out what was asked for as GTT, which may be nearly all
            computing = {pid: uses[pid].memory_bytes if pid in uses else None for pid in computing}
        processes = [describe(pid, kind="compute", memory_bytes=used) for pid, used in computing.items()]
        processes += [
            describe(
                pid, True, kind="graphics", memory_bytes=use.memory_bytes, utilization_percent=use.percent
            )
            for pid, use in uses.items()
            if pid not in computing and (use.memory_bytes or use.percent)
        ]
        return None if self._is_hidden and not processes else processes


class Card(Probe):
    def __init__(self, index: int, folder: Path, kfd: Kfd) -> None:
        self._folder, self._kfd = folder, kfd
        self.takes_s = _PER_PROCESS_S * len(kfd)
        self._path = str(folder)  # formatting a Path costs nearly as much as reading the file
        driver = read_text(system_path("sys/module/amdgpu/version"))  # only AMD's own builds have one
        driver = driver or read_text(system_path("proc/sys/kernel/osrelease"))
        name = _marketing_name(folder) or sysfs.pci_name(folder)
        self._row = new_device(f"amd:{index}", "sysfs", pci=folder.name, name=name, driver=driver)
        self.expected = [self._row.copy()]
        self._opened = False

    def read(self) -> list[Device]:
        if sysfs.is_asleep(self._path):
            self.takes_s = 0.0
            return [without_readings(self._row, "asleep")]
        if not self._opened:
            self._open()
        self._read_gauges()
        check_health = self._health.due()
        if check_health or (self._row["utilization_percent"] is None and self._row["clock_mhz"] is None):
            self._check_presence()
        if check_health:
            self._read_health()
        if self._activity.due():
            self._row["temperature_c"] = _sensor(self._thermometer, 1000)
            self.takes_s = _PER_PROCESS_S * len(self._kfd)
            self._row["processes"] = self._holders.read()
            self.takes_s = 0.0
        return [self._row.copy()]

    def _check_presence(self) -> None:
        if sysfs.is_off_the_bus(self._folder):
            self._opened = False
            raise DeviceLostError(OFF_THE_BUS)

    def _open(self) -> None:
        """Again after a loss, as hwmon then comes back under another number."""
        self._check_presence()
        folder, row = self._folder, self._row
        hwmon = next(iter(entries(folder, "hwmon/hwmon*")), folder / "hwmon")
        self._hwmon = str(hwmon)
        sensors = {read_text(label): label.name[:5] for label in entries(hwmon, "temp?_label")}
        self._thermometer = f"{hwmon}/{sensors.get('edge') or sensors.get('junction') or 'temp1'}_input"
        self._hotspot_limit_c = _sensor(f"{hwmon}/{sensors.get('junction', 'temp2')}_crit", 1000)
        self._tells_throttle = True
        self._power_files = [str(f) for f in (hwmon / "power1_input", hwmon / "power1_average") if f.exists()]
        row["load_lag_s"] = UNTOLD_LAG_S
        row["power_lag_s"] = (
            _INSTANT_LAG_S if self._power_files == [f"{hwmon}/power1_input"] else UNTOLD_LAG_S
        )
        name, unique = read_text(folder / "product_name"), read_text(folder / "unique_id")
        row["name"] = printable(name) if name else row["name"]
        row["uuid"] = f"GPU-{unique}" if unique and unique.strip("0") else None
        row["memory_total_bytes"] = read_int(folder / "mem_info_vram_total")
        row["memory_shared"] = (hwmon / "in1_input").exists()  # the north bridge's voltage: only APUs have it
        if row["memory_shared"]:
            row["gtt_total_bytes"] = read_int(folder / "mem_info_gtt_total")
        row["default_power_limit_w"] = _sensor(f"{hwmon}/power1_cap_default", 10**6) or None
        levels = re.findall(r"(?i)(\d+)mhz", read_text(folder / "pp_dpm_sclk") or "")
        row["max_clock_mhz"] = max(map(int, levels), default=None)
        self.expected = [without_readings(row, "stale")]
        self._port, self._error_counts = sysfs.slot_side(folder), entries(folder, "ras/*_err_count")
        self._holders = Holders(folder, bool(row["memory_shared"]), self._kfd)
        self._activity, self._health = Every(0.5), Every(2.0)
        self._opened = True

    def _read_gauges(self) -> None:
        folder, row = self._path, self._row
        # First, as it always asks the firmware, whose answer the driver then reuses for the other files.
        table = (self._tells_throttle and sysfs.read_bytes(f"{folder}/gpu_metrics")) or b""
        self._tells_throttle &= not gpu_metrics.lacks_throttle(table)
        row["utilization_percent"] = percent(read_int(f"{folder}/gpu_busy_percent"))
        row["throttle"] = gpu_metrics.throttle(table, row["utilization_percent"], self._hotspot_limit_c)
        row["memory_activity_percent"] = percent(read_int(f"{folder}/mem_busy_percent"))
        row["memory_used_bytes"] = read_int(f"{folder}/mem_info_vram_used")
        if row["memory_shared"]:
            row["gtt_used_bytes"] = read_int(f"{folder}/mem_info_gtt_used")
        readings = (_sensor(file, 10**6) for file in self._power_files)
        watts = amd_power(next((watts for watts in readings if watts is not None), None))
        row["power_w"] = None if watts == 0 and row["memory_shared"] else watts  # an APU's includes the CPU's
        row["clock_mhz"] = _sensor(f"{self._hwmon}/freq1_input", 10**6)

    def _read_health(self) -> None:
        row = self._row
        row["pcie"] = None if row["memory_shared"] else sysfs.pcie_link(self._port)
        row["power_limit_w"] = _sensor(f"{self._hwmon}/power1_cap", 10**6) or None
        duty = scaled(read_int(f"{self._hwmon}/pwm1"), (read_int(f"{self._hwmon}/pwm1_max") or 255) / 100)
        row["fan_percent"] = None if duty is None else percent(round(duty))
        blocks = [read_table(file) for file in self._error_counts]
        corrected, uncorrected = ([block[key] for block in blocks if key in block] for key in ("ce", "ue"))
        row["corrected_errors"] = sum(corrected) if corrected else None
        row["uncorrected_errors"] = sum(uncorrected) if uncorrected else None
