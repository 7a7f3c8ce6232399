import os
import time

import pytest

from accelmon.telemetry.sample import new_device, new_process
from accelmon.telemetry.sampler import Sampler
from accelmon.telemetry.sampling.idleness import Idleness
from accelmon.telemetry.sampling.slots import Slot
from accelmon.telemetry.sources.base import DeviceLostError, Probe
from tests.rigs.nvml import Holder
from tests.rigs.watching import until


def card(load, *shares, **known):
    processes = [new_process(pid, utilization_percent=share, **known) for pid, share in enumerate(shares)]
    return new_device("nvidia:0", "nvml", utilization_percent=load, processes=processes)


def counted(*readings, step=1.0, interval=0.1):
    """The first process's idle time at each reading."""
    idleness = Idleness(interval)
    for place, reading in enumerate(readings):
        idleness.mark(reading, 100 + place * step)
    return [reading["processes"][0]["idle_s"] if reading["processes"] else "-" for reading in readings]


def test_a_process_with_a_load_of_its_own_is_idle_beside_a_busy_one():
    assert counted(*(card(90, share, 90) for share in (0, 0, 0, 0, 0, 0, 5, 0))) == [
        None,
        1,
        2,
        3,
        4,
        5,
        0,
        1,
    ]


def test_with_no_load_of_its_own_only_an_idle_card_proves_anything():
    loads = (0, 0, 0, 50, 50, 0, 0, None, 0, 0)
    assert counted(*(card(load, None) for load in loads)) == [None, 1, 2, None, None, None, 1, None, None, 1]


def test_a_burst_between_two_listings_counts():
    readings = [card(load, None) for load in (0, 0, 0, 100, 0, 0, 0)]
    readings[3]["processes"] = readings[4]["processes"] = readings[2]["processes"]
    assert counted(*readings) == [None, 1, 2, None, None, None, 1]


def test_a_driver_that_puts_a_busy_card_down_to_nobody_is_not_believed():
    assert counted(*(card(100, 0) for _ in range(8)))[4:] == [None] * 4


@pytest.mark.parametrize(
    ("before", "after"), [({"started": 1.0}, {"started": 2.0}), ({"memory_bytes": 1}, {"memory_bytes": 2})]
)
def test_a_reused_pid_and_a_change_of_memory_start_afresh(before, after):
    assert counted(*(card(0, 0, **known) for known in [before] * 3 + [after] * 2)) == [None, 1, 2, None, 1]


def test_time_that_was_not_watched_is_not_claimed():
    stale = new_device("nvidia:0", "nvml", status="stale")
    assert counted(card(0, 0), card(0, 0), stale, card(0, 0), card(0, 0)) == [None, 1, "-", None, 1]
    assert counted(card(0, 0), card(0, 0), step=5) == [None, None]  # the sampler was stopped
    assert counted(card(0, 0), card(0, 0), step=5, interval=5) == [None, 5]
    assert counted(card(0, 0), card(0, 0), step=60, interval=60) == [None, None]


def test_a_card_that_was_lost_for_a_moment_starts_afresh(monkeypatch):
    class Flaky(Probe):
        def read(self):
            if clock[0] == 101.5:
                raise DeviceLostError("is lost")
            return [card(0, 0)]

    clock, seen = [0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    slot = Slot(Flaky(), "nvidia:0", 0.1)
    for clock[0] in (100, 101, 101.5, 102, 103):
        slot.read()
        seen += [process["idle_s"] for process in slot.rows(0, clock[0])[0][0]["processes"] or ()]
    assert seen == [None, 1, None, 1]


@pytest.mark.slow
def test_a_sampler_counts_for_each_process_and_card(simulate):
    machine = simulate(nvidia=2, amd=2)
    for each, load in zip(machine.nvidia + machine.amd, (0, 90, 0, 90), strict=True):
        each.constant(load)
    for each in machine.nvidia:
        each.set(processes=[Holder(os.getpid())])
    for each in machine.amd:
        each.hold(os.getpid())

    def idle(sample):
        return [process["idle_s"] for each in sample["devices"] for process in each["processes"] or ()]

    with Sampler(0.1) as stream:
        sample = until(stream, lambda sample: len(idle(sample)) == 4 and all(idle(sample)[::2]))
    assert idle(sample)[1::2] == [0, None]
