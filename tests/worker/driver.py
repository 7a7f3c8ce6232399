"""Runs cases: in a real worker process, spoken to as a runner does, or for speed in this one."""

import json
import os
import subprocess
import sys
from functools import cache
from threading import Event

import pytest

from accelmon.common.processes import module_command
from accelmon.worker import backends
from accelmon.worker.case import CaseBench, run_case
from accelmon.workloads.bench import CaseFailed
from accelmon.workloads.catalogue import built_in


def order(workload, cache_folder, min_time_s=0.01, cores=1024, host_free_bytes=2**33, **params):
    defaults = built_in()[workload].parameters if workload in built_in() else ()
    return {
        "workload": workload,
        "params": {parameter.name: parameter.default for parameter in defaults} | params,
        "min_time_s": min_time_s,
        "rank": None,
        "cache_folder": str(cache_folder),
        "cores": cores,
        "host_free_bytes": host_free_bytes,
    }


class Worker:
    def __init__(self, device, cache_folder, *arguments, python=sys.executable, under=(), **options):
        command = [*under, *module_command("accelmon.worker.main", python), device, *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, encoding="utf-8", bufsize=1, **pipes, **options)
        self.cache_folder = cache_folder
        self.events = []
        self.ready = self.until(lambda event: event["event"] == "ready")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def send(self, message):
        self.process.stdin.write(json.dumps(message) + "\n")

    def until(self, wanted):
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            if wanted(self.events[-1]):
                return self.events[-1]
        raise AssertionError(f"The worker ended with status {self.process.wait()}.")

    def start(self, workload, **settings):
        self.events = []
        self.send(order(workload, self.cache_folder, **settings))

    def outcome(self):
        return self.until(lambda event: event["event"] == "outcome")

    def run(self, workload, **settings):
        self.start(workload, **settings)
        return self.outcome()


@cache
def connection(device):
    """Skips the test where the device's back end or driver is missing."""
    try:
        return backends.load(backends.backend_of(device)).connect(device)
    except (ImportError, CaseFailed) as error:
        pytest.skip(f"needs {device}: {error}")


def bench_on(device, workload="matmul", cache_folder=os.devnull, once=True, **settings):
    """A bench in this process, with what it says in `.said`. With `once` it times a single call."""
    stop, said = Event(), []
    if once:
        stop.set()
    opened = connection(device) if isinstance(device, str) else device
    bench = CaseBench(opened, order(workload, cache_folder, **settings), said.append, stop, warm_up_s=0)
    bench.said = said
    return bench


def run_here(device, workload, **settings):
    return run_case(bench_on(device, workload, **settings))


def assert_right(outcome):
    assert outcome["status"] == "ok", outcome["message"]
    assert outcome["check"]["passed"]
    assert 0 < outcome["rate"]["value"] < float("inf")
