"""AMD cards through amd-smi or rocm-smi, for where sysfs is hidden."""

import os

from accelmon.telemetry.sample import Device, new_device, new_problem
from accelmon.telemetry.sources.base import Probe
from accelmon.telemetry.sources.tools import Polled, find_tool, query_devices
from accelmon.telemetry.sysfs import bound_devices, is_asleep, pci_name

_ROCM = f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/bin"


def find(name: str) -> str:
    return find_tool(name, _ROCM)


def open_amd_smi(interval: float) -> list[Probe]:
    return [_AmdSmi("amd-smi")]


def open_rocm_smi(interval: float) -> list[Probe]:
    return [_RocmSmi("rocm-smi")]


class _AmdTool(Polled):
    def __init__(self, name: str) -> None:
        self.name, self.path = name, find(name)
        self._on_bus = {folder: pci_name(folder) for folder in bound_devices("amdgpu")}
        super().__init__()

    def rows_while_asleep(self) -> list[Device]:
        """Empty if every card is awake. Both tools open them all, so neither is run while one sleeps."""
        asleep = [folder for folder in self._on_bus if is_asleep(folder)]
        self.problems = []
        if not asleep:
            return []
        if len(asleep) < len(self._on_bus):
            message = f"{self.name} is not run, as it would wake a sleeping card. The sysfs source does not."
            self.problems = [new_problem("would-wake", message)]
        return [
            new_device(
                f"amd:{index}",
                self.name,
                name=name,
                pci=folder.name,
                status="asleep" if folder in asleep else "stale",
            )
            for index, (folder, name) in enumerate(self._on_bus.items())
        ]


class _AmdSmi(_AmdTool):
    _static: list[Device] | None = None

    def query(self) -> list[Device]:
        from accelmon.telemetry.formats.amd_smi import with_static

        if rows := self.rows_while_asleep():
            return rows
        if self._static is None:
            self._static = query_devices(self.name, [self.path, "static", "--json"])
        return with_static(query_devices(self.name, [self.path, "metric", "--json"]), self._static)


class _RocmSmi(_AmdTool):
    def query(self) -> list[Device]:
        from accelmon.telemetry.formats.rocm_smi import COMMAND

        return self.rows_while_asleep() or query_devices(self.name, [self.path, *COMMAND[1:]])
