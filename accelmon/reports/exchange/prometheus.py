"""Readings, jobs and results as Prometheus metrics: in base units, with what is unknown left out."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from accelmon.common.errors import AccelmonError
from accelmon.common.text import printable
from accelmon.jobs.records import ACTIVE, Job
from accelmon.jobs.service import JobService
from accelmon.metering.records import Result, is_command
from accelmon.telemetry.metrics import FOLDED, MEMORY, MEMORY_ACTIVITY, METRICS, SM, TENSOR
from accelmon.telemetry.sample import SLOWDOWNS, Device, Sample, Status, all_devices

NEWEST_RESULTS = 500  # the latest of each case is looked for among these

_SCALES = {"%": 0.01, "MHz": 1e6}  # to base units
_OF_SLICES = (MEMORY, METRICS[MEMORY.limit], SM, TENSOR, MEMORY_ACTIVITY)
_RATE_NAMES = {"FLOP/s": "flop", "B/s": "bytes"}


class _Families:
    """Gathers series by name, so that a metric with no known value does not appear at all."""

    def __init__(self) -> None:
        self.by_name: dict[str, Metric] = {}

    def add(self, name: str, help: str, labels: dict[str, Any], value: Any, scale: float = 1) -> None:
        if value is None:
            return
        name = f"accelmon_{name}"
        if name not in self.by_name:
            kind = "counter" if name.endswith("_total") else "gauge"
            self.by_name[name] = Metric(name.removesuffix("_total"), help, kind)
        known = {key: printable(str(label)) for key, label in labels.items() if label is not None}
        self.by_name[name].add_sample(name, known, value if scale == 1 else round(value * scale, 9))


def _add_device(families: _Families, device: Device) -> None:
    add, which = families.add, {"device": device["id"]}
    identity = {key: device.get(key) for key in ("name", "uuid", "pci", "source", "driver")}
    add("device_info", "Which device this is.", which | identity, 1)
    for status in get_args(Status):
        labels = which | {"status": status}
        add("device_status", "1 for the device's present status.", labels, int(status == device["status"]))
    for metric in METRICS.values():
        add(f"device_{metric.prometheus}", metric.help, which, metric.of(device), _SCALES.get(metric.unit, 1))
    if (throttle := device["throttle"]) is not None:
        for reason in sorted({"power-cap", *SLOWDOWNS, *throttle}):
            labels = which | {"reason": reason}
            add("device_throttled", "1 while this holds the clock down.", labels, int(reason in throttle))
    if link := device["pcie"]:
        add("device_pcie_generation", "Generation of the PCIe link now.", which, link["generation"])
        add("device_pcie_lanes", "Width of the PCIe link now.", which, link["width"])
    if device["processes"] is not None and device["id"] != "cpu":
        add("device_processes", "Processes that hold the device.", which, len(device["processes"]))


def _add_slices(families: _Families, device: Device) -> None:
    """Figures go by GPU instance, so that a sum counts nothing twice."""
    seen = set()
    for part in device["slices"] or ():
        which = {"device": device["id"], "gpu_instance": part["gpu_instance"]}
        families.add("slice_info", "A MIG slice.", which | {"name": part["name"], "uuid": part["uuid"]}, 1)
        if part["gpu_instance"] is None or part["gpu_instance"] in seen:
            continue
        seen.add(part["gpu_instance"])
        for metric in _OF_SLICES:
            scale = _SCALES.get(metric.unit, 1)
            families.add(f"slice_{metric.prometheus}", metric.help, which, metric.of(part), scale)


def _add_sample(families: _Families, sample: Sample) -> None:
    families.add("reading_timestamp_seconds", "When the devices were last read.", {}, sample["time"])
    for device in all_devices(sample):
        _add_device(families, device)
        _add_slices(families, device)
    for code, id in {(problem["code"], problem["device"]) for problem in sample["problems"]}:
        families.add("problem", "A fault that `accelmon doctor` explains.", {"code": code, "device": id}, 1)


def _add_jobs(families: _Families, jobs: list[Job]) -> None:
    for status in ACTIVE:
        count = sum(job["status"] == status for job in jobs)
        families.add("jobs", "Jobs that have not ended.", {"status": status}, count)
    for job in jobs:
        # Not `job`, which Prometheus sets itself; and no title, which may be a command line.
        which = {"job_id": job["id"]}
        about = {key: job.get(key) for key in ("kind", "name", "host", "status")}
        families.add("job_info", "A job that has not ended.", which | about, 1)
        families.add("job_created_timestamp_seconds", "When the job was launched.", which, job["created"])
        families.add("job_cases", "Cases in the job.", which, job["cases"])
        families.add("job_finished_cases", "Cases of the job that have a result.", which, job["finished"])


def _case(result: Result) -> tuple[tuple[str, str], ...]:
    params = {} if is_command(result) else result["params"]
    labels = {key: str(result.get(key)) for key in ("host", "workload", "device")}
    labels["params"] = " ".join(f"{name}={value}" for name, value in sorted(params.items()))
    return tuple((key, printable(label)) for key, label in labels.items())


def _add_result(families: _Families, which: dict[str, str], result: Result) -> None:
    add = families.add
    add("result_info", "The latest result of a case.", which | {"status": result["status"]}, 1)
    add("result_timestamp_seconds", "When the case ended.", which, result["ended"])
    for flag in set(result["flags"]):
        add("result_flag", "A reason to doubt the result.", which | {"flag": flag}, 1)
    if result["status"] != "ok":
        return
    if result["seconds"]:
        add("result_median_seconds", "Median time of a call or step.", which, result["seconds"]["median"])
    if rate := result["rate"]:
        unit = _RATE_NAMES.get(rate["unit"]) or re.sub(
            "[^a-z]+", "_", rate["unit"].lower().removesuffix("/s")
        )
        add(f"result_{unit}_per_second", "The case's rate.", which, rate["value"])
    for id, telemetry in (result["telemetry"] or {}).items():
        labels = which | {"monitored": id}
        add("result_energy_joules", "Energy of a device over the case.", labels, telemetry["energy_j"])
        for metric in FOLDED:
            what, unit = (
                metric.folded.removeprefix("mean_").rpartition("_")[0],
                metric.prometheus.rpartition("_")[2],
            )
            help = f"{metric.fold.title()} {metric.label} of a device over the case."
            add(f"result_{what}_{unit}", help, labels, metric.kept_in(telemetry), _SCALES.get(metric.unit, 1))


class Exporter(Collector):
    """Its owner keeps `sample` fresh. The store is read at each scrape."""

    def __init__(self, service: JobService, sample: Sample) -> None:
        self._service = service
        self.sample = sample

    def collect(self) -> Iterator[Metric]:
        families = _Families()
        _add_sample(families, self.sample)
        try:
            jobs, results = self._service.active_jobs(), self._service.page(NEWEST_RESULTS)
        except AccelmonError:
            readable = 0
        else:
            readable = 1
            help = "0 if a job or a result was left out; `accelmon results` says why."
            families.add("store_whole", help, {}, int(self._service.left_out() is None))
            _add_jobs(families, jobs)
            results.sort(key=lambda result: (result["ended"] or 0, result["id"]))
            for case, result in {_case(result): result for result in results}.items():
                _add_result(families, dict(case), result)
        families.add("store_readable", "0 if jobs and results cannot be read.", {}, readable)
        yield from families.by_name.values()
