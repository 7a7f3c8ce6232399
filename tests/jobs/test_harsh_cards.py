"""Whole jobs on cards that are as awkward as real ones."""

import shutil
import subprocess
import sys

import pytest

from accelmon.jobs.planning.plan import Request
from accelmon.jobs.service import JobService
from tests.rigs.cuda.driver import load_driver
from tests.rigs.nvml import GIB, Holder
from tests.rigs.processes import eventually, spawn  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(simulate, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    machine = simulate(nvidia=1, computing=True)
    machine.nvidia[0].set(speed=0.01)  # few launches, so that a busy host keeps it fed
    return machine


def matmul(service, *spans_s, devices=("cuda:0",), n=512):
    """Starts a job with a case for each span."""
    request = Request(workloads=["matmul"], devices=list(devices), params={"n": [str(n)]})
    plan = service.plan(request, service.devices(backends=["torch"]))
    plan["cases"] = [plan["cases"][0] | {"min_time_s": span_s} for span_s in spans_s]
    return service.start(plan)


def results_of(follower):
    eventually(lambda: follower.poll() and not follower.active, 200)
    return follower.results


def load_of(result):
    return result["telemetry"]["nvidia:0"]["mean_utilization_percent"]


def test_a_load_sensor_that_gives_the_last_whole_second(machine):
    machine.nvidia[0].set(load_refresh_s=1, load_window_s=1)
    brief, long = results_of(matmul(JobService(), 0.1, 3.5))
    assert load_of(brief) is None
    assert "too brief to tell nvidia:0's load" in brief["telemetry_note"]
    assert load_of(long) > 85


def test_a_driver_that_is_slow_to_start_is_waited_for(machine, monkeypatch):
    monkeypatch.setattr("accelmon.telemetry.sampler._COMPLETE_START_S", 0.1)
    monkeypatch.setattr("accelmon.telemetry.sampler.SLOW_START_S", 0.1)
    said = []
    machine.driver.start_slowly(6)
    follower, events = matmul(JobService(said.append), 2), []
    eventually(lambda: events.extend(follower.poll()) or not follower.active, 200)
    assert "Waiting for the GPU's driver" in said[0]
    assert [event["note"] for event in events if event["event"] == "waiting"] == [
        "for the GPU's driver to start"
    ]
    (result,) = follower.results
    assert result["ran_on"] == ["nvidia:0"] and load_of(result) > 50


def test_in_a_container_a_second_job_queues_behind_the_first(machine):
    machine.root.in_container()
    machine.nvidia[0].set(pid_offset=5_000_000)
    service = JobService()
    first = matmul(service, None)
    try:
        eventually(lambda: any(event["event"] == "progress" and event["rate"] for event in first.poll()))
        plan = service.plan(Request(workloads=["matmul"]))
        assert (list(plan["targets"]), plan["notes"]) == (["cuda:0"], [])
    finally:
        service.cancel(first.job)
    (result,) = results_of(first)
    assert "another process" not in (result["telemetry_note"] or "")


def test_under_mps_a_worker_is_not_ended_with_work_queued(machine, tmp_path, monkeypatch, spawn):  # noqa: F811
    server = spawn(shutil.copy(shutil.which("sleep"), tmp_path / "nvidia-cuda-mps-server"), 600)
    (tmp_path / "control").touch()
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    machine.nvidia[0].set(processes=[Holder(server.pid, 30 * 2**20, load=0)], speed=0.0001)
    service = JobService()
    follower = matmul(service, 60, devices=["auto"])
    eventually(lambda: any(event["event"] == "progress" and event["rate"] for event in follower.poll()))
    service.cancel(follower.job)
    driver, _ = load_driver(machine.environment)
    eventually(lambda: driver.abandoned(0) or (follower.poll() and not follower.active))
    assert driver.abandoned(0) == 0
    assert [(r["device"], r["status"]) for r in follower.results] == [("cuda:0", "cancelled")]


def test_a_command_confined_to_one_card_in_a_container_beside_a_growing_neighbour(simulate, accelmon, spawn):  # noqa: F811
    machine = simulate(nvidia=2)
    machine.root.in_container()
    machine.driver.start_slowly(0.5)  # so the command starts before the cards are first read
    for card in machine.nvidia:
        card.constant(100)
        card.set(memory_used=GIB)
    confined = ["env", f"CUDA_VISIBLE_DEVICES={machine.nvidia[1].uuid}", sys.executable, "-m", "accelmon"]
    job = spawn(*confined, "exec", "--", "sh", "-c", "sleep 1.5; echo; sleep 2", stderr=subprocess.DEVNULL)
    job.stdout.readline()
    for card in machine.nvidia:
        card.set(memory_used=9 * GIB)
    assert job.wait() == 0
    (result,) = accelmon("results", "--json").records
    assert result["ran_on"] == ["nvidia:1"]


def test_a_command_that_ends_before_the_driver_starts_is_not_said_to_have_run_on_the_cpu(simulate, accelmon):
    simulate(nvidia=1).driver.start_slowly(60)
    accelmon("exec", "sleep", 3)
    (result,) = accelmon("results", "--json").records
    assert result["ran_on"] is None and "before the" in result["telemetry_note"]
