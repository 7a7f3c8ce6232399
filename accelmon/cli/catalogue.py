"""`list`."""

from typing import Any

import click

from accelmon.cli.options import json_option, python_option
from accelmon.cli.output import console, plain_table, print_json, user_settings, warn
from accelmon.common.units import UNKNOWN, format_bytes
from accelmon.runs.inventory import Inventory, take_inventory
from accelmon.runs.matching import Target, holder
from accelmon.workloads.catalogue import catalogue
from accelmon.workloads.spec import Workload

_PARAMETER_KEYS = ("name", "help", "default", "kind", "choices")


def _workload_record(workload: Workload, inventory: Inventory) -> dict[str, Any]:
    return {
        "kind": "workload",
        "id": workload.id,
        "summary": workload.summary,
        "parameters": [{key: getattr(p, key) for key in _PARAMETER_KEYS} for p in workload.parameters],
        "devices": [target["device"]["id"] for target in inventory.usable_by(workload)],
        "problem": inventory.why_not(workload),
    }


def _device_record(target: Target, inventory: Inventory) -> dict[str, Any]:
    device = target["device"]
    return {
        **device,
        "kind": "device",
        "accelerator": device["kind"] == "gpu",
        "monitored": target["monitored"],
        "state": holder(target["monitored"], inventory.sample),
    }


def _print_tables(workloads: list[dict[str, Any]], devices: list[dict[str, Any]]) -> None:
    out = console()
    rows = [
        (w["id"], w["problem"] or w["summary"], " ".join(p["name"] for p in w["parameters"]))
        for w in workloads
    ]
    out.print(plain_table(("workload", "measures", "parameters"), rows))
    out.print()
    headings = ("device", "name", "through", "memory", "watched as", "state")
    cells = [
        (
            d["id"],
            d["name"],
            d["backend"],
            format_bytes(d["memory_bytes"]),
            d["monitored"] or UNKNOWN,
            d["state"],
        )
        for d in devices
    ]
    out.print(plain_table(headings, cells))


@click.command()
@python_option
@json_option
def list_command(python: str | None, as_json: bool) -> None:
    """List the workloads, and the devices to run them on."""
    inventory = take_inventory(python or user_settings().python)
    workloads = [_workload_record(workload, inventory) for workload in catalogue().values()]
    devices = [_device_record(target, inventory) for target in inventory.targets.values()]
    if as_json:
        for record in workloads + devices:
            print_json(record)
    else:
        _print_tables(workloads, devices)
    no_gpu = [problem["message"] for problem in inventory.sample["problems"]]
    for line in [*inventory.missing(), *inventory.unreachable_gpus(), *no_gpu]:
        warn(line)
