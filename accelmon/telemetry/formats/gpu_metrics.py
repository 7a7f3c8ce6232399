"""amdgpu's binary table `gpu_metrics`, for what holds the card back.

Only `indep_throttle_status` means the same on every chip. MI300 and APUs since Rembrandt do not have it.
"""

_POWER = 0xFF_00FF  # limits on power and on current
_HEAT = 0xFFFF << 32
_HOTSPOT = 1 << 36
_CPU = 1 << 21 | 1 << 33 | 1 << 46  # an APU's cores: their current, their heat and their PROCHOT
_UNSET = 2**64 - 1
_OFFSETS = {(1, 3): 112, (2, 2): 120, (2, 3): 120, (2, 4): 120}  # by the table's version
_LOWEST_LIMIT_C = 100
_NEAR_LIMIT_C = 5


def lacks_throttle(table: bytes) -> bool:
    """It is of a version that will never say."""
    return len(table) >= 4 and tuple(table[2:4]) not in _OFFSETS


def throttle(table: bytes, load: float | None, hotspot_limit_c: float | None) -> list[str] | None:
    offset = _OFFSETS.get((table[2], table[3])) if len(table) >= 4 else None
    if offset is None or len(table) < offset + 8:
        return None
    bits = int.from_bytes(table[offset : offset + 8], "little")
    if bits == _UNSET:
        return None
    if table[2] == 2:
        bits &= ~_CPU
    hotspot_c = int.from_bytes(table[6:8], "little")
    if not (hotspot_limit_c or _LOWEST_LIMIT_C) - _NEAR_LIMIT_C <= hotspot_c < 0xFFFF:
        bits &= ~_HOTSPOT  # RDNA3 and RDNA4 set it at any temperature
    if load == 0:
        bits &= ~_POWER  # some cards set these with nothing to hold back
    return [word for mask, word in ((_POWER, "power-cap"), (_HEAT, "thermal")) if bits & mask]
