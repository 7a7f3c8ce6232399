"""A row in the table of metrics shows everywhere. `memory_activity_percent` has nothing but its row."""

import csv

import pytest
from prometheus_client import CollectorRegistry

from accelmon.jobs.service import JobService
from accelmon.reports.exchange.prometheus import Exporter
from accelmon.reports.monitoring.readings import all_facts
from accelmon.telemetry.metrics import FOLDED, METRICS
from accelmon.telemetry.sampler import read_once


def test_rows_agree_with_each_other():
    assert {metric.fold for metric in FOLDED} == {"mean", "peak"}
    assert {metric.limit for metric in METRICS.values()} <= {"", *METRICS}
    assert len({metric.prometheus for metric in METRICS.values()}) == len(METRICS)


@pytest.mark.slow
def test_a_reading_reaches_results_csv_and_prometheus(accelmon, simulate):
    simulate(nvidia=1, amd=1).nvidia[0].constant(60)  # the rigs' memory is then 30% and 12% busy
    watched = csv.DictReader(accelmon("watch", "--count", 1, "--csv").stdout.splitlines())
    assert {row["id"]: row["memory_activity_percent"] for row in watched} == {
        "nvidia:0": "30",
        "amd:0": "12",
        "cpu": "",
    }
    assert "memory activity" in accelmon("exec", "-d", "nvidia:0", "sleep", 1.5).stderr
    (row,) = csv.DictReader(accelmon("results", "--csv").stdout.splitlines())
    assert float(row["mean_memory_activity_percent"]) == 30
    table = accelmon("results").stdout
    assert "memory activity" in table and " 30% " in table
    registry = CollectorRegistry()
    registry.register(Exporter(JobService(), read_once()))
    series = {
        (sample.name, sample.labels.get("monitored") or sample.labels["device"]): sample.value
        for family in registry.collect()
        for sample in family.samples
        if "memory_activity" in sample.name
    }
    assert series == {
        (f"accelmon_{kind}_memory_activity_ratio", device): value
        for kind in ("device", "result")
        for device, value in (("nvidia:0", 0.3), ("amd:0", 0.12))
    }


@pytest.mark.slow
def test_each_slices_activity_is_shown_and_none_is_exported_twice(accelmon, simulate, monkeypatch):
    [card] = simulate(nvidia=1).nvidia
    card.constant(100)
    card.hopper(slices=3, compute_instances=2)
    monkeypatch.setenv("COLUMNS", "80")
    rows = [line for line in accelmon("snapshot").stdout.splitlines() if line.startswith("  slice")]
    assert [(" 90% " in row, "shared GI 3" in row) for row in rows] == [(True, True)] * 2 + [(False, False)]
    sample = read_once()
    assert "SM activity 45%, tensor activity 30%" in all_facts(sample["devices"][0])["slice 2"]
    series = {family.name: family.samples for family in Exporter(JobService(), sample).collect()}
    shares = [(one.labels["gpu_instance"], one.value) for one in series["accelmon_slice_sm_activity_ratio"]]
    assert shares == [("3", 0.9), ("4", 0.45)]
    assert len(series["accelmon_slice_info"]) == 3 and "accelmon_device_sm_activity_ratio" not in series
