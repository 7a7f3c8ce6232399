"""Where the panes go at each size."""

from collections.abc import Mapping

from textual.geometry import Region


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
    middle = [name for name in ("processes", "job") if asked.get(name)]
    bottom = ["results"] if "results" in asked else []
    if height < 30 and bottom and "processes" in middle:
        # Too short for both, so they take turns.
        middle.remove("processes")
        bottom = ["processes"] if focused == "processes" else bottom
    if width < 116 and len(middle) == 2:
        middle = ["processes" if focused == "processes" else "job"]
    bottom_rows = max(7, height // (4 if asked["devices"] < height else 6) + 1) if bottom else 0
    middle_rows = max((min(asked[name], _most(name, height, bool(bottom))) for name in middle), default=0)
    if height < 30 and bottom:
        bottom_rows = max(5, min(bottom_rows, 11 - middle_rows))
    top_rows = height - middle_rows - bottom_rows
    side = min(36, max(26, width // 5)) if "launcher" in asked else 0
    places = {"launcher": Region(0, 0, side, top_rows), "devices": Region(side, 0, width - side, top_rows)}
    left = 0
    for name in middle:
        each = width - left if name == middle[-1] else width * 9 // 20
        places[name] = Region(left, top_rows, each, middle_rows)
        left += each
    places.update({name: Region(0, height - bottom_rows, width, bottom_rows) for name in bottom})
    return {name: region for name, region in places.items() if region}


def _most(name: str, height: int, above_results: bool) -> int:
    if name == "job":
        return height // 3 + 1
    return max(5, height // 6) if above_results else height // 4 + 1
