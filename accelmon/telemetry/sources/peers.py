"""One run of a vendor's own tool, to hold our readings against."""

import time
from typing import NamedTuple

from accelmon.telemetry.formats import ioreg, rocm_smi
from accelmon.telemetry.formats.amd_smi import with_static
from accelmon.telemetry.formats.detect import read_devices
from accelmon.telemetry.formats.nvidia_csv import Columns
from accelmon.telemetry.formats.values import FormatError
from accelmon.telemetry.sample import Device
from accelmon.telemetry.sources import amd_tools, nvidia_smi, tools
from accelmon.telemetry.sources.base import ABSENT, SourceError


class Look(NamedTuple):
    tool: str
    began: float  # time.perf_counter()
    ended: float
    devices: list[Device]
    printed: dict[str, str]  # by the tool's arguments
    fault: str | None = None


class Peer:
    def __init__(self, vendor: str) -> None:
        """Raises SourceError if the vendor has no tool here."""
        self._printed: dict[str, str] = {}
        self._fields: list[str] = []
        if vendor == "nvidia":
            self.name, self._path, self._ask = "nvidia-smi", nvidia_smi.find(), self._ask_nvidia_smi
        elif vendor == "apple":
            self.name, self._path = "ioreg", tools.find_tool("ioreg", "/usr/sbin")
            self._ask = lambda: self._devices(*ioreg.COMMAND[1:])
        elif vendor == "amd":
            try:
                self.name, self._path, self._ask = "amd-smi", amd_tools.find("amd-smi"), self._ask_amd_smi
            except SourceError:
                self.name, self._path = "rocm-smi", amd_tools.find("rocm-smi")
                self._ask = lambda: self._devices(*rocm_smi.COMMAND[1:])
        else:
            raise SourceError(ABSENT, "accelmon reads no tool of this vendor's.")

    def _run(self, *arguments: str) -> tuple[str, tools.Tool]:
        output, tool = tools.run_tool(self.name, [self._path, *arguments])
        self._printed[" ".join(arguments)] = output
        return output, tool

    def _devices(self, *arguments: str) -> list[Device]:
        output, tool = self._run(*arguments)
        try:
            return read_devices(output)
        except FormatError as error:
            raise tool.failure() from error

    def _ask_nvidia_smi(self) -> list[Device]:
        self._fields = self._fields or nvidia_smi.offered_fields(self._path)
        output, tool = self._run(f"--query-gpu={','.join(self._fields)}", "--format=csv,noheader,nounits")
        rows = [cells for line in output.splitlines() if len(cells := line.split(", ")) == len(self._fields)]
        if not rows:
            raise tool.failure()
        return list(map(Columns(self._fields).device, rows))

    def _ask_amd_smi(self) -> list[Device]:
        return with_static(self._devices("metric", "--json"), self._devices("static", "--json"))

    def look(self) -> Look:
        began, self._printed = time.perf_counter(), {}
        try:
            devices, fault = self._ask(), None
        except SourceError as error:
            devices, fault = [], str(error)
        return Look(self.name, began, time.perf_counter(), devices, self._printed, fault)
