"""Lists the compute devices, asking every back end at once, each in a process of its own."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accelmon.worker.backends.base import Survey
from accelmon.worker.lifetime import follow_parent
from accelmon.worker.probe import PACKAGES, unusable
from accelmon.worker.protocol import Listing
from accelmon.workloads.spec import Backend

PATIENCE_S = 45  # torch can take half a minute to load from a cold network disk

_ORDER: tuple[Backend, ...] = ("torch", "opencl", "numpy")
_BOOT = Path(__file__).parent.parent / "boot.py"


def _survey(backend: Backend) -> Survey:
    package = PACKAGES[backend]
    command = [sys.executable, str(_BOOT), "accelmon.worker.probe", backend]
    probe = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        survey: Survey = json.loads(probe.communicate(timeout=PATIENCE_S)[0])
    except subprocess.TimeoutExpired:
        probe.kill()  # not waited for: a process stuck in a driver may never end
        return unusable(f"{package} did not answer in {PATIENCE_S} s. Its driver may be hung: see `dmesg`.")
    except ValueError:
        how = f"signal {-probe.returncode}" if probe.returncode < 0 else f"exit status {probe.returncode}"
        return unusable(f"{package} crashed while listing devices ({how}). Reinstall it, or mend its driver.")
    return survey


def listing(wanted: list[Backend]) -> Listing:
    with ThreadPoolExecutor() as pool:
        surveys = dict(zip(wanted, pool.map(_survey, wanted), strict=True))
    return {
        "devices": [device for survey in surveys.values() for device in survey["devices"]],
        "backends": {backend: survey["state"] for backend, survey in surveys.items()},
    }


def main() -> None:
    follow_parent()
    print(json.dumps(listing([backend for backend in _ORDER if backend in (sys.argv[1:] or _ORDER)])))
