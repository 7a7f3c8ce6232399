"""Why a card is not shown, and what to do about it."""

import sys

from accelmon.telemetry.sample import Problem, new_problem
from accelmon.telemetry.sysfs import PCI_VENDORS, graphics_devices, link_target

MISMATCH = (
    "NVIDIA's driver and its library are different versions, as happens after an update: "
    "reboot, or reload the nvidia kernel modules."
)
OFF_THE_BUS = "has fallen off the bus: reset it or reboot, and check its power and cooling."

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


def without_a_gpu(problems: list[Problem]) -> list[Problem]:
    """The problems of a machine that shows no GPU: a fault under its own name, or else one line."""
    if any(problem["code"] not in ("no-driver", "no-source", "source-missing") for problem in problems):
        return problems
    if problems:
        return [new_problem("no-gpu", " ".join(["No GPU is shown.", *(p["message"] for p in problems)]))]
    if sys.platform == "win32":
        reason = "NVIDIA's driver is not installed, and no other make can be read on Windows"
    elif sys.platform == "darwin":
        reason = "ioreg lists no accelerator"
    else:
        reason = "no NVIDIA, AMD or Intel card or driver was found"
    return [new_problem("no-gpu", f"No GPU is shown: {reason}.")]
