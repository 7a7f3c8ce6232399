"""The NVML calls that are made for every sample.

nvidia-ml-py builds new buffers for each call, which takes most of a reading's time. These keep theirs.
"""

from ctypes import Structure, byref, c_uint, c_ulonglong
from typing import Any

import pynvml

from accelmon.telemetry.sources.nvml_calls import Calls, is_lasting, known

_INSTANT_POWER = 186  # a field's id; nvmlDeviceGetPowerUsage is a 1 s mean on most cards
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal")
GRAPHICS_CLOCK = 0


def _plain(structure: Any) -> Any:
    """The same layout, without the hook that slows every access to a field."""
    return type(structure.__name__, (Structure,), {"_fields_": structure._fields_})


_Rates, _Memory, _Field = map(
    _plain, (pynvml.c_nvmlUtilization_t, pynvml.c_nvmlMemory_v2_t, pynvml.c_nvmlFieldValue_t)
)


class _Call:
    def __init__(self, name: str, buffer: Any, *arguments: Any) -> None:
        self._buffer, self._arguments = buffer, (*arguments, byref(buffer))
        self.refused = False
        try:
            self._function = pynvml._nvmlGetFunctionPointer(f"nvmlDeviceGet{name}")
        except pynvml.NVMLError:
            self.refused = True

    def __call__(self) -> Any:
        """The filled buffer, or None."""
        if self.refused:
            return None
        status = self._function(*self._arguments)
        if status:
            self.refused = is_lasting(status)
            return None
        return self._buffer

    def number(self) -> Any:
        buffer = self()
        return None if buffer is None else known(buffer.value)


class Gauges:
    """Where a driver lacks the newest call, `calls` makes the older one."""

    def __init__(self, calls: Calls) -> None:
        self._calls, card = calls, calls.handle
        self._rates = _Call("UtilizationRates", _Rates(), card)
        self._memory = _Call("MemoryInfo_v2", _Memory(version=pynvml.nvmlMemory_v2), card)
        self._power = _Call("FieldValues", _Field(fieldId=_INSTANT_POWER), card, 1)
        self._reasons = _Call("CurrentClocksEventReasons", c_ulonglong(), card)
        self.millijoules = _Call("TotalEnergyConsumption", c_ulonglong(), card).number
        self.clock = _Call("ClockInfo", c_uint(), card, GRAPHICS_CLOCK)

    def load(self) -> Any:
        rates = self._rates()
        return None if rates is None else rates.gpu

    def memory(self) -> tuple[int | None, int | None]:
        memory = self._memory()
        return self._calls.memory() if memory is None else (known(memory.used), known(memory.total) or None)

    def milliwatts(self) -> Any:
        field = self._power()
        if field is not None:
            if not field.nvmlReturn and field.valueType < len(_VALUE_MEMBERS):
                return known(getattr(field.value, _VALUE_MEMBERS[field.valueType]))
            self._power.refused = is_lasting(field.nvmlReturn)
        return self._calls.number("PowerUsage")

    def throttle_bits(self) -> Any:
        return (
            self._calls.number("CurrentClocksThrottleReasons")
            if self._reasons.refused
            else self._reasons.number()
        )
