"""Why a result may not be trusted, and what to do about it."""

from collections.abc import Mapping, Sequence

from accelmon.metering.rules import cpu_was_taken
from accelmon.metering.tally import Tally
from accelmon.telemetry.metrics import LOAD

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


def observed_flags(
    tallies: Mapping[str, Tally], ran_on: Sequence[str], span_s: float, own_cpu_s: float | None
) -> list[str]:
    """Those that only the readings can tell. `ran_on` are monitored devices."""
    shared = any(tallies[device].shared for device in ran_on if device != "cpu")
    cpu = tallies.get("cpu")
    # The system counts CPU time in coarse ticks.
    if cpu and cpu.latest and own_cpu_s is not None and span_s >= 0.5:
        cores, load = cpu.latest["core_limit"], cpu.mean(LOAD)
        if cores and load is not None:
            shared |= cpu_was_taken(load / 100 * cores - own_cpu_s / span_s, cores, "cpu" in ran_on)
    seen = {"throttled": any(tallies[device].throttled for device in ran_on), "shared": shared}
    return [flag for flag in seen if seen[flag]]
