"""Why a card that is in the machine is not shown."""

import sys

from accelmon.telemetry.sample import Problem, new_problem
from accelmon.telemetry.sources.sysfs import PCI_VENDORS, graphics_devices, link_target

_DRIVERS = {"nvidia": ("nvidia",), "amd": ("amdgpu",), "intel": ("i915", "xe")}
_BRANDS = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}


def why_unread(vendor: str) -> Problem | None:
    """For a vendor none of whose sources opened. None if the PCI bus has no card of theirs."""
    cards = graphics_devices(vendor) if vendor in PCI_VENDORS else []
    if not cards:
        return None
    card = f"The {_BRANDS[vendor]} card at {cards[0].name}"
    driver, wanted = link_target(cards[0] / "driver"), " or ".join(_DRIVERS[vendor])
    if driver in _DRIVERS[vendor]:
        remedy = "In a container, start it with the GPU passed in; otherwise run `accelmon doctor`."
        return new_problem("no-source", f"{card} has its driver, but nothing here can read it. {remedy}")
    state = f"is held by the {driver} driver" if driver else "has no driver"
    return new_problem("no-driver", f"{card} {state}: install and load the {wanted} driver.")


def no_gpu() -> Problem:
    """The line for a machine where every source was absent."""
    if sys.platform == "win32":
        reason = "NVIDIA's driver is not installed, and no other make can be read on Windows"
    elif sys.platform == "darwin":
        reason = "ioreg lists no accelerator"
    else:
        reason = "this machine has no NVIDIA, AMD or Intel card on its PCI bus"
    return new_problem("no-gpu", f"No GPU is shown: {reason}.")
