"""NVML through nvidia-ml-py, with one guard round every call."""

import threading
from typing import Any

import pynvml

from accelmon.telemetry.sources.base import ABSENT, DeviceLostError, SourceError
from accelmon.telemetry.sources.diagnosis import MISMATCH, OFF_THE_BUS

_NEVER = (3, 13, 25, 26)  # unsupported, no such function, no such struct version, deprecated
_FORBIDDEN = (4, 17)  # by permissions, by a cgroup
_LOST = {
    15: OFF_THE_BUS,
    16: "needs a reset: run `nvidia-smi --gpu-reset` as root, or reboot.",
    28: "is no longer found by the driver: reset it or reboot.",
}
_SENTINELS = frozenset({2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1})
_NO_ATTACH = 2
_starting = threading.Lock()
_started = False


def start(attach: bool = True) -> None:
    """Attaching wakes every card. Without it, each is attached as its handle is asked for."""
    global _started
    with _starting:
        try:
            if not _started:
                pynvml.nvmlInitWithFlags(0 if attach else _NO_ATTACH)
        except pynvml.NVMLError as error:
            raise _start_error(error) from error
        _started = True


def _start_error(error: Any) -> SourceError:
    if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
        return SourceError(
            ABSENT, "NVIDIA's management library is not installed; it comes with their driver."
        )
    if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return SourceError("driver-mismatch", MISMATCH)
    if error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED:
        return SourceError(ABSENT, "NVIDIA's library is installed, but its driver is not loaded.")
    if error.value in _FORBIDDEN:
        message = "NVIDIA's driver refuses access: check /dev/nvidia*, or ask the scheduler for a GPU."
        return SourceError("no-permission", message)
    return SourceError("source-failed", f"NVML could not start ({error}): look in the kernel log.")


def known(value: Any) -> Any:
    """None for NaN and for the all-ones values that stand for no reading."""
    return None if value != value or value in _SENTINELS else value


def is_lasting(status: int) -> bool:
    """Whether a call that failed so is not worth making again. Raises if it means that the card is lost."""
    if status in _LOST:
        raise DeviceLostError(_LOST[status])
    return status in _NEVER


class Calls:
    """Calls on one device. What it cannot answer is None, and what it never will is not asked again."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self._refused: set[tuple[Any, ...]] = set()

    def ask(self, name: str, *arguments: Any) -> Any:
        if (name, arguments) in self._refused:
            return None
        try:
            return getattr(pynvml, f"nvmlDeviceGet{name}")(self.handle, *arguments)
        except pynvml.NVMLError as error:
            if is_lasting(error.value):
                self._refused.add((name, arguments))
        except AttributeError:  # an older nvidia-ml-py
            self._refused.add((name, arguments))
        except UnicodeDecodeError:
            pass
        return None

    def refuses(self, name: str, *arguments: Any) -> bool:
        return (name, arguments) in self._refused

    def number(self, name: str, *arguments: Any) -> Any:
        return known(self.ask(name, *arguments))

    def newest(self, name: str, older_name: str, *arguments: Any) -> Any:
        """For a call that was renamed."""
        answer = self.ask(name, *arguments)
        return self.ask(older_name, *arguments) if answer is None else answer

    def running(self, kind: str) -> Any:
        """The processes of one kind, from the newest call that gives a sound list.

        Drivers 535.43 to 535.86 fill version 3's list with longer entries than nvidia-ml-py reads, so
        that the second process has no PID and the later ones are shuffled.
        """
        for version in (3, 2):
            found = self.ask(f"{kind}RunningProcesses_v{version}")
            if found is not None and all(known(entry.pid) for entry in found):
                return found
        return None

    def memory(self) -> tuple[int | None, int | None]:
        """Used and total. Version 2 leaves out what the driver reserves, as nvidia-smi does."""
        memory = self.ask("MemoryInfo", pynvml.nvmlMemory_v2)
        if self.refuses("MemoryInfo", pynvml.nvmlMemory_v2):
            memory = self.ask("MemoryInfo")
        return (None, None) if memory is None else (known(memory.used), known(memory.total) or None)


def open_card(index: int, pci: str | None) -> Calls | None:
    """None for a card that is in the machine but is kept from us."""
    try:
        if pci:
            return Calls(pynvml.nvmlDeviceGetHandleByPciBusId(pci))
        return Calls(pynvml.nvmlDeviceGetHandleByIndex(index))
    except pynvml.NVMLError as error:
        if error.value in (*_FORBIDDEN, pynvml.NVML_ERROR_NOT_FOUND):
            return None
        cause = _LOST.get(error.value, f"cannot be opened ({error}): look in the kernel log for an Xid.")
        raise DeviceLostError(cause) from error


def driver_version() -> str | None:
    try:
        return str(pynvml.nvmlSystemGetDriverVersion())
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None
