"""Where the panes go at each size."""

from collections.abc import Mapping

from textual.geometry import Region

_SHORT = 30  # rows, below which the lower panes share what the devices leave
_LEAST_TOP = 12
_EMPTY = 1  # a pane that asks for no more has nothing to list


def needs_tabs(width: int, height: int) -> bool:
    return width < 72 or height < 19


def arrange(
    width: int, height: int, wanted: Mapping[str, int], focused: str, zoomed: bool
) -> dict[str, Region]:
    """The regions of what is shown. `wanted` has every pane, with the height that it asks for."""
    if zoomed:
        places = {"tabs": Region(0, 0, width, min(1, height)), focused: Region(0, 1, width, height - 1)}
        return {name: region for name, region in places.items() if region.height > 0}
    asked = {name: max(rows, 4 * (name == focused)) for name, rows in wanted.items()}
    if "launcher" not in asked:
        return _monitor(width, height, asked)
    middle = [name for name in ("processes", "job") if asked[name]]
    bottom = "results"
    if height < _SHORT and len(middle) == 2:  # too short for all, so two take turns
        middle.remove("processes")
        if focused == "processes" or asked["results"] <= _EMPTY:
            bottom = "processes"
    if width < 116 and len(middle) == 2:
        middle = ["processes" if focused == "processes" else "job"]
    bottom_rows = min(asked[bottom], max(7, height // (4 if asked["devices"] < height else 6) + 1))
    spare = height - _LEAST_TOP - min(5, bottom_rows) if height < _SHORT else height // 3 - bottom_rows // 2
    most = {"job": height // 3 + 1, "processes": max(6, spare)}
    middle_rows = max((min(asked[name], most[name]) for name in middle), default=0)
    if height < _SHORT:
        bottom_rows = min(bottom_rows, max(5, height - _LEAST_TOP - middle_rows))
    top_rows, side = height - middle_rows - bottom_rows, min(36, max(26, width // 5))
    places = {"launcher": Region(0, 0, side, top_rows), "devices": Region(side, 0, width - side, top_rows)}
    left = 0
    for name in middle:
        each = width - left if name == middle[-1] else width // 2
        places[name] = Region(left, top_rows, each, middle_rows)
        left += each
    places[bottom] = Region(0, height - bottom_rows, width, bottom_rows)
    return {name: region for name, region in places.items() if region}


def _monitor(width: int, height: int, asked: Mapping[str, int]) -> dict[str, Region]:
    """The devices on top. The processes take up to half, or all that the devices do not want."""
    places, left = {}, height
    for name in sorted(asked.keys() - {"devices"}, key=lambda name: name == "processes"):
        if rows := min(asked[name], max(left // 2, left - max(_LEAST_TOP, asked["devices"]))):
            left -= rows
            places[name] = Region(0, left, width, rows)
    return {"devices": Region(0, 0, width, left), **places}
