"""Why a result may not be trusted, and what to do about it."""

from collections.abc import Sequence

from accelmon.jobs.records import Telemetry
from accelmon.metering.meter import Meter

ADVICE = {
    "throttled": "The device slowed itself, for heat or a power fault. Check its cooling and cables, "
    "and run again when it is cool.",
    "shared": "Another process used the device or took the CPU. Run again when the machine is idle.",
    "noisy": "The timings are widely spread. Close other programs, or time for longer with --min-time.",
    "timer-mismatch": "The device's timer disagrees with the host's clock. This rate uses the host's; "
    "distrust tools that use the device's events here.",
    "implausible": "This is faster than the device can be, so some work was skipped or not waited for. "
    "Do not quote it; check the kernel and the driver.",
    "oversubscribed": "There were more threads than cores, so they took turns. Use one a core at most.",
}


def advice(flag: str) -> str:
    return ADVICE.get(flag, "This flag comes from a newer accelmon. Upgrade to see what it means.")


def _cpu_was_taken(meter: Meter, cpu: Telemetry, own_cpu_s: float | None, on_cpu: bool) -> bool:
    reading, load = meter.tallies["cpu"].latest, cpu["mean_utilization_percent"]
    cores = reading["core_limit"] if reading else None
    too_short = meter.span_s < 0.5  # the system counts CPU time in coarse ticks
    if not cores or load is None or own_cpu_s is None or too_short:
        return False
    foreign_cores = load / 100 * cores - own_cpu_s / meter.span_s
    # A GPU needs only about a core to feed it. The margin leaves room for our own screen and sampler.
    return foreign_cores > max(0.25, 0.1 * cores if on_cpu else cores - 1)


def observed_flags(
    meter: Meter, telemetry: dict[str, Telemetry], ran_on: Sequence[str], own_cpu_s: float | None
) -> list[str]:
    """Those that only the readings can tell. `ran_on` are monitored devices."""
    flags = []
    if any(telemetry[device]["throttled_s"] for device in ran_on):
        flags.append("throttled")
    strangers = any(meter.tallies[device].strangers for device in ran_on if device != "cpu")
    if strangers or _cpu_was_taken(meter, telemetry["cpu"], own_cpu_s, "cpu" in ran_on):
        flags.append("shared")
    return flags
