"""Internal. A module for each compute back end, with `survey()` to list its devices and `connect(id)`."""

from importlib import import_module
from typing import Protocol

from accelmon.worker.backends.base import Connection, Survey
from accelmon.workloads.spec import Backend
from accelmon.workloads.spec import backend_of as backend_of


class BackendModule(Protocol):
    def survey(self) -> Survey: ...

    def connect(self, device_id: str) -> Connection: ...


def load(backend: Backend) -> BackendModule:
    return import_module(f"{__package__}.on_{backend}")
