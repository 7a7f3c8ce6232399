"""The table of metrics: every number that is read from a device.

A row here, and a line in a source, make a reading show in the screen, in results, in CSV and in Prometheus.
Records from before the row was added read as null.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypedDict, get_type_hints

from accelmon.common.units import format_bytes, format_number, format_quantity


class Metric(NamedTuple):
    label: str
    unit: str
    prometheus: str  # its name there, after `accelmon_device_`
    help: str
    folded: str = ""  # its key in a result's telemetry, if results keep it: `mean_...` or `peak_...`
    traced: bool = False  # it is graphed, and results keep it over time
    limit: str = ""  # the key of the metric that is its ceiling
    lag: str = ""  # for a mean that a sensor took, the device's key that says how far back it may reach
    key: str = ""

    def of(self, device: Mapping[str, Any]) -> float | None:
        return device.get(self.key)

    def kept_in(self, telemetry: Mapping[str, Any]) -> float | None:
        return telemetry.get(self.folded)

    @property
    def fold(self) -> str:
        return self.folded.partition("_")[0]

    def text(self, value: float | None) -> str:
        if self.unit == "B":
            return format_bytes(value)
        if self.unit in ("J", "B/s"):
            return format_quantity(value, self.unit)
        tenths = (self.unit == "W" and 0 < (value or 0) < 9.95) or self.key == "load_average"
        return format_number(value, " " * self.unit.isalpha() + self.unit, decimals=int(tenths))


_Real = float | None
_Whole = int | None


# fmt: off
class Readings(TypedDict):
    utilization_percent: Annotated[_Real, Metric(
        "load", "%", "utilization_ratio", "Share of the time that the device was busy.",
        "mean_utilization_percent", traced=True, lag="load_lag_s")]
    memory_used_bytes: Annotated[_Whole, Metric(
        "memory", "B", "memory_used_bytes", "Memory in use.",
        "peak_memory_bytes", traced=True, limit="memory_total_bytes")]
    memory_total_bytes: Annotated[_Whole, Metric(
        "memory size", "B", "memory_size_bytes", "Memory that the device has.")]
    memory_activity_percent: Annotated[_Real, Metric(
        "memory activity", "%", "memory_activity_ratio", "How busy memory was with reads and writes.",
        "mean_memory_activity_percent", traced=True, lag="load_lag_s")]
    gtt_used_bytes: Annotated[_Whole, Metric(
        "GTT", "B", "gtt_used_bytes", "Host memory that an AMD device has mapped.", limit="gtt_total_bytes")]
    gtt_total_bytes: Annotated[_Whole, Metric(
        "GTT size", "B", "gtt_size_bytes", "Host memory that an AMD device may map.")]
    power_w: Annotated[_Real, Metric(
        "power", "W", "power_watts", "Power drawn.",
        "mean_power_w", traced=True, limit="power_limit_w", lag="power_lag_s")]
    power_limit_w: Annotated[_Real, Metric(
        "power limit", "W", "power_limit_watts", "The enforced limit on power.")]
    default_power_limit_w: Annotated[_Real, Metric(
        "default power limit", "W", "default_power_limit_watts", "The limit on power as it was made.")]
    energy_counter_j: Annotated[_Real, Metric(
        "energy counter", "J", "energy_joules_total", "Energy used, by the device's own counter.")]
    temperature_c: Annotated[_Real, Metric(
        "temperature", "°C", "temperature_celsius", "Temperature.", "peak_temperature_c", traced=True)]
    clock_mhz: Annotated[_Real, Metric(
        "clock", "MHz", "clock_hertz", "Clock of the compute units.", traced=True, limit="max_clock_mhz")]
    max_clock_mhz: Annotated[_Real, Metric(
        "highest clock", "MHz", "max_clock_hertz", "The highest clock of the compute units.")]
    fan_percent: Annotated[_Real, Metric(
        "fan", "%", "fan_ratio", "Speed of the fan against its highest.")]
    corrected_errors: Annotated[_Whole, Metric(
        "corrected errors", "", "corrected_errors_total", "Memory errors that were corrected.")]
    uncorrected_errors: Annotated[_Whole, Metric(
        "uncorrected errors", "", "uncorrected_errors_total", "Memory errors that could not be corrected.")]
    sm_activity_percent: Annotated[_Real, Metric(
        "SM activity", "%", "sm_activity_ratio", "Share of the multiprocessors' time that they had work.",
        "mean_sm_activity_percent", traced=True, lag="activity_lag_s")]
    tensor_activity_percent: Annotated[_Real, Metric(
        "tensor activity", "%", "tensor_activity_ratio", "Share of the tensor cores' time that they worked.",
        "mean_tensor_activity_percent", traced=True, lag="activity_lag_s")]
    pcie_received_bytes_per_s: Annotated[_Real, Metric(
        "PCIe in", "B/s", "pcie_received_bytes_per_second", "Traffic over PCIe to the device.",
        "mean_pcie_received_bytes_per_s", traced=True, lag="activity_lag_s")]
    pcie_sent_bytes_per_s: Annotated[_Real, Metric(
        "PCIe out", "B/s", "pcie_sent_bytes_per_second", "Traffic over PCIe from the device.",
        "mean_pcie_sent_bytes_per_s", traced=True, lag="activity_lag_s")]
    load_average: Annotated[_Real, Metric(
        "load average", "", "load_average", "The host's load average over a minute.")]
    swap_used_bytes: Annotated[_Whole, Metric(
        "swap", "B", "swap_used_bytes", "The host's swap in use.", limit="swap_total_bytes")]
    swap_total_bytes: Annotated[_Whole, Metric(
        "swap size", "B", "swap_size_bytes", "Swap that the host has.")]
# fmt: on


METRICS: dict[str, Metric] = {
    key: row.__metadata__[0]._replace(key=key)
    for key, row in get_type_hints(Readings, include_extras=True).items()
}
FOLDED = tuple(metric for metric in METRICS.values() if metric.folded)
TRACED = tuple(key for key, metric in METRICS.items() if metric.traced)
LOAD, MEMORY, POWER = (METRICS[key] for key in ("utilization_percent", "memory_used_bytes", "power_w"))
TEMPERATURE = METRICS["temperature_c"]
SM, TENSOR, MEMORY_ACTIVITY = (METRICS[f"{part}_activity_percent"] for part in ("sm", "tensor", "memory"))
TRAFFIC = (METRICS["pcie_received_bytes_per_s"], METRICS["pcie_sent_bytes_per_s"])
