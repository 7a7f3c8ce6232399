"""Rates that a device cannot pass, from what it reports of itself. They err high: a flag must be certain."""

from dataclasses import dataclass

# The most fp32 multiply-adds that one compute unit of any of a vendor's designs starts in a cycle.
# AMD's drivers count a pair of RDNA units as one.
GPU_LANES = {"nvidia": 128, "amd": 256, "intel": 32, "apple": 128}

_BOOST = 2  # the reported clock may be the base one
_MATRIX_UNITS = 128  # tensor cores and the like, over plain lanes, in fewer bits than fp32
_CACHE_BYTES_A_CYCLE = 256  # between one unit and its nearest cache
_BUS_MARGIN = 1.5  # overclocked memory, and the part of the data that stays in cache


@dataclass(frozen=True)
class Hardware:
    units: int
    clock_hz: float
    lanes: int
    memory_bytes_per_s: float = 0  # 0 where the device does not say
    cache_bytes: int = 0


def ceiling(hardware: Hardware | None, unit: str, precision: object, work: float) -> float | None:
    """None where no bound is known. `work` is what one call does."""
    if hardware is None or not hardware.units or not hardware.clock_hz:
        return None
    cycles = hardware.units * hardware.clock_hz * _BOOST
    if unit == "FLOP/s":
        return 2 * hardware.lanes * cycles * (1 if precision in ("fp64", "fp32") else _MATRIX_UNITS)
    if unit != "B/s":
        return None
    if hardware.memory_bytes_per_s and 0 < hardware.cache_bytes < work / 4:
        return hardware.memory_bytes_per_s * _BUS_MARGIN
    return cycles * _CACHE_BYTES_A_CYCLE
