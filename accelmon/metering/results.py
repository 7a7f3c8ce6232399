"""Joins a worker's timings with the readings taken meanwhile, into a result."""

from collections.abc import Sequence
from typing import Any

from accelmon.jobs.planning.matching import Target
from accelmon.jobs.records import Telemetry
from accelmon.jobs.running.attempt import Ending
from accelmon.metering.flags import observed_flags
from accelmon.metering.meter import Meter


def monitored_by(targets: Sequence[Target]) -> list[str]:
    return list(dict.fromkeys(target["monitored"] for target in targets if target["monitored"]))


def _work_per_joule(ending: Ending, used: list[Telemetry]) -> float | None:
    joules = [telemetry["energy_j"] or 0 for telemetry in used]
    if ending["status"] == "ok" and ending.get("work_done") and all(joules):
        return float(ending["work_done"] / sum(joules))
    return None


def join(ending: Ending, targets: Sequence[Target], meter: Meter, own_cpu_s: float | None) -> dict[str, Any]:
    """A Result's measured fields. `meter` follows the targets' monitored devices and the CPU."""
    fields: dict[str, Any] = {
        key: ending.get(key) for key in ("status", "message", "seconds", "rate", "check")
    }
    fields.update(flags=list(ending.get("flags", [])), details=dict(ending.get("details", {})))
    unmonitored = [why for target in targets if (why := target["why_unmonitored"])]
    if not meter.span_s:
        return fields
    ran_on, telemetry = monitored_by(targets), meter.finish()
    if ending["status"] in ("ok", "wrong"):
        fields["flags"] += observed_flags(meter, telemetry, ran_on, own_cpu_s)
    if unmonitored:  # the host's figures alone would be taken for the device's
        return fields | {"telemetry_note": unmonitored[0]}
    if silent := [device for device in ran_on if meter.tallies[device].latest is None]:
        fields["telemetry_note"] = f"{silent[0]} gave no reading during the case. See `accelmon doctor`."
    per_joule = _work_per_joule(ending, [telemetry[device] for device in ran_on])
    return fields | {"telemetry": telemetry, "work_per_joule": per_joule}


def device_state(targets: Sequence[Target], meter: Meter) -> dict[str, Any] | None:
    """What the health check judges besides timings, as it stood under load."""
    tally = next((meter.tallies[device] for device in monitored_by(targets)), None)
    if tally is None or tally.latest is None:
        return None
    kept = ("uuid", "pci", "power_limit_w", "default_power_limit_w", "corrected_errors", "uncorrected_errors")
    link = None if tally.latest["memory_shared"] else tally.best_link  # no data crosses an integrated GPU's
    return {key: value for key, value in tally.latest.items() if key in kept} | {"pcie": link}
