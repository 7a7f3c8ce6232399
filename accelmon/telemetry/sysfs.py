"""Linux's /sys and /proc, where any file may be missing or refuse to be read."""

import os
import re
import time
from functools import cache
from pathlib import Path

from accelmon.telemetry.formats.values import pcie_generation
from accelmon.telemetry.sample import Link

_SENTINELS = frozenset({2**32 - 1, 2**63 - 1, 2**64 - 1})
PCI_VENDORS = {"nvidia": "0x10de", "amd": "0x1002", "intel": "0x8086"}
KFD = "sys/class/kfd/kfd"
_SETTING_S = 2.0


def system_root() -> str:
    """ACCELMON_ROOT names a folder that stands in for `/`, which is how simulated cards are read."""
    return os.environ.get("ACCELMON_ROOT", "")


def system_path(relative: str) -> Path:
    return Path(system_root() or "/", relative)


def read_bytes(path: Path | str, limit: int = 16384) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)  # several times cheaper than open()
        try:
            return os.read(descriptor, limit)
        finally:
            os.close(descriptor)
    except OSError:
        return None


def read_text(path: Path | str) -> str | None:
    try:
        return (read_bytes(path) or b"").decode("utf-8").strip() or None
    except UnicodeDecodeError:
        return None


def read_int(path: Path | str | None) -> int | None:
    try:
        digits = (read_bytes(path, 64) if path else None) or b""
        value = int(digits, 16 if digits.startswith(b"0x") else 10)
    except ValueError:
        return None
    return None if value in _SENTINELS else value


def read_table(path: Path | str) -> dict[str, int]:
    """The `name 12` and `name: 12` lines of a file."""
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+):? +(\d+)$", read_text(path) or "")}


def entries(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def names(folder: Path | str) -> list[str]:
    """Several times cheaper than `entries`."""
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


def link_target(path: Path) -> str | None:
    try:
        return path.readlink().name
    except OSError:
        return None


def bound_devices(driver: str) -> list[Path]:
    """The PCI devices that a kernel driver has taken, in bus order. Each folder's name is its address."""
    links = entries(system_path(f"sys/bus/pci/drivers/{driver}"), "*:*:*.*")
    return [link.resolve() for link in links]


def graphics_devices(vendor: str) -> list[Path]:
    """A vendor's display controllers and accelerators, with a driver or not."""
    return [
        device
        for device in entries(system_path("sys/bus/pci/devices"), "*")
        if read_text(device / "vendor") == PCI_VENDORS[vendor]
        and (read_text(device / "class") or "").startswith(("0x03", "0x12"))
    ]


_sleep_settings: dict[
    Path | str, tuple[float, bool]
] = {}  # until when each is trusted, and if it allows sleep


def is_asleep(device: Path | str) -> bool:
    """These files are the kernel's own records, so reading them wakes nothing.

    A server's cards are set never to sleep, and asking each for every sample would be a tenth of its cost.
    """
    until, may_sleep = _sleep_settings.get(device, (0.0, True))
    if (now := time.monotonic()) >= until:
        may_sleep = read_bytes(f"{device}/power/control") != b"on\n"
        _sleep_settings[device] = now + _SETTING_S, may_sleep
    return may_sleep and (read_bytes(f"{device}/power/runtime_status") or b"").startswith(b"suspend")


def is_off_the_bus(device: Path) -> bool:
    """Wakes the card. An empty slot answers with all ones."""
    return read_bytes(device / "config", 2) == b"\xff\xff" or read_text(device / "vendor") is None


def kfd_nodes(pci: str) -> dict[Path, dict[str, int]]:
    """ROCm's view of an AMD card: a folder and its properties for each partition that our cgroup allows."""
    domain, bus, slot = (int(part, 16) for part in re.split("[:.]", pci)[:3])
    nodes = {}
    for node in entries(system_path(f"{KFD}/topology/nodes"), "*"):
        properties = read_table(node / "properties")
        # Partitions differ in the function's bits.
        place = properties.get("domain", 0), (properties.get("location_id", 0) & 0xFFFF) >> 3
        if place == (domain, bus << 5 | slot):
            nodes[node] = properties
    return nodes


def render_nodes(device: Path) -> list[Path]:
    return [system_path(f"dev/dri/{name}") for name in names(device / "drm") if name.startswith("renderD")]


def is_denied(pci: str) -> bool:
    """No render node of the card would open. `access` asks our cgroup as `open` does, and wakes nothing."""

    def opens(node: Path) -> bool:
        return os.access(node, os.R_OK | os.W_OK)

    nodes = render_nodes(system_path(f"sys/bus/pci/devices/{pci}"))
    if not nodes or any(map(opens, nodes)):
        return False
    partitions = (properties.get("drm_render_minor") for properties in kfd_nodes(pci).values())
    return not any(opens(system_path(f"dev/dri/renderD{minor}")) for minor in partitions)


def _generation(path: Path) -> int | None:
    return pcie_generation(read_text(path))


def _width(path: Path) -> int | None:
    width = read_int(path)
    return width if width and width <= 32 else None


def slot_side(device: Path) -> Path:
    """Many cards hold a PCIe switch of their own, whose inner link always reads full speed."""
    vendor = read_text(device / "vendor")
    outer = device.parent.parent
    if read_text(device.parent / "vendor") == vendor and read_text(outer / "vendor") == vendor:
        return outer if read_text(outer.parent / "vendor") else device
    return device


def _best(now: int | None, card: int | None, slot: int | None) -> int | None:
    """A virtual machine's slot may claim less than the link runs at."""
    return min(card, slot) if card and slot and slot >= (now or 0) else card


def pcie_link(port: Path) -> Link | None:
    generation, width = _generation(port / "current_link_speed"), _width(port / "current_link_width")
    link: Link = {
        "generation": generation,
        "width": width,
        "max_generation": _best(
            generation, *(_generation(end / "max_link_speed") for end in (port, port.parent))
        ),
        "max_width": _best(width, *(_width(end / "max_link_width") for end in (port, port.parent))),
    }
    return link if any(link.values()) else None


def pci_name(device: Path) -> str | None:
    """From the system's PCI database, where it has one."""
    vendor, model = (read_text(device / name) for name in ("vendor", "device"))
    return _name_in_database(vendor, model) if vendor and model else None


@cache
def _name_in_database(vendor: str, model: str) -> str | None:
    for folder in ("misc", "hwdata"):
        database = read_bytes(f"/usr/share/{folder}/pci.ids", 2**23) or b""
        start = database.find(f"\n{vendor[2:]}  ".encode())
        models = re.match(rb"\n.*(\n[\t#].*)*", database[start : start + 2**19]) if start >= 0 else None
        found = models and re.search(rb"\n\t%s  (.*)" % re.escape(model[2:].encode()), models[0])
        if found:
            name = found[1].decode("utf-8", "replace")
            return name.partition("[")[2].rstrip("]") or name  # "DG2 [Arc A770]"
    return None
