"""Every `quick` preset fits a machine of 8 GB."""

from contextlib import nullcontext
from pkgutil import resolve_name

import pytest

from accelmon.jobs.planning.plan import points
from accelmon.reports.cases import work_key
from accelmon.worker.backends.base import Connection, new_device
from accelmon.workloads.catalogue import built_in
from accelmon.workloads.spec import Preset
from tests.reports.made_up import case, job_of
from tests.worker.driver import bench_on

torch = pytest.importorskip("torch")

GIB = 2**30
# A device's id and vendor, and the memory that it has free. macOS lets the GPU have two thirds of its own.
# A card loses 2 GiB to its context and a desktop, and a third of the rest to what an estimate leaves out.
MACHINES = {"Mac": ("mps", "apple", 8 * GIB * 2 // 3), "card": ("cuda:0", "nvidia", 4 * GIB)}


class Granted(Exception):
    pass


def quick_cases(workload):
    preset = workload.presets.get("quick", Preset())
    return points(workload, "torch", preset.accelerator_grids or preset.grids, {})


@pytest.mark.slow
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", built_in())
def test_quick_fits(monkeypatch, name, machine):
    device_id, vendor, free = MACHINES[machine]
    connection = Connection(new_device(device_id, "torch", machine, kind="gpu", vendor=vendor))
    connection.shares_host_memory = vendor == "apple"
    connection.handle, connection.free_bytes = torch.device(device_id), lambda: free
    for engine in ("cnn", "cifar10", "transformer"):
        monkeypatch.setattr(f"accelmon.workloads.training.engine.{engine}.capped", nullcontext)
    for params in quick_cases(built_in()[name]):
        bench = bench_on(connection, name, host_free_bytes=free, **params)

        def need(device_bytes, host_bytes=0, ask=bench.need):
            ask(device_bytes, host_bytes)
            if device_bytes:
                raise Granted

        bench.need = need
        with pytest.raises(Granted):
            resolve_name(built_in()[name].run)(bench)


@pytest.mark.parametrize(("name", "before"), [("cnn", {"batch": 64}), ("transformer", {"length": 512})])
def test_the_larger_quick_of_0_1_0_is_other_work(name, before):
    for params in quick_cases(built_in()[name]):
        _, (old, new) = job_of(
            case(workload=name, params=params | before), case(workload=name, params=params)
        )
        assert work_key(old) != work_key(new)
