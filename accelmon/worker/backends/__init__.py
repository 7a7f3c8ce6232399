"""Internal. A module for each compute back end, with `survey()` to list its devices and `connect(id)`."""

from importlib import import_module
from typing import Protocol

from accelmon.worker.backends.base import Connection, Survey
from accelmon.workloads.spec import Backend

# By what a device's id starts with.
_BACKENDS: dict[str, Backend] = {"numpy": "numpy", "opencl": "opencl"}
_BACKENDS |= dict.fromkeys(("cpu", "cuda", "mps", "xpu"), "torch")


class BackendModule(Protocol):
    def survey(self) -> Survey: ...

    def connect(self, device_id: str) -> Connection: ...


def load(backend: Backend) -> BackendModule:
    return import_module(f"{__package__}.on_{backend}")


def backend_of(device_id: str) -> Backend | None:
    return _BACKENDS.get(device_id.partition(":")[0])
