"""A process stays the same process when the clock is set."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import psutil

from accelmon.common import processes
from accelmon.common.processes import is_alive, start_time
from tests.rigs.processes import linux_only


def test_on_a_mac(monkeypatch):
    """There psutil adds to each start time however far the clock has been set since it was imported."""
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))
    started, unshifted = start_time(os.getpid()), psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: unshifted(process) + 3600)
    assert is_alive(os.getpid(), started) and not is_alive(os.getpid(), started - 1)


@linux_only
def test_on_linux(tmp_path, monkeypatch):
    """There the date of the boot moves, and an older psutil goes by the one that it last read."""
    started = start_time(os.getpid())
    (tmp_path / str(os.getpid())).symlink_to(f"/proc/{os.getpid()}")
    (tmp_path / "stat").write_text(re.sub(r"btime \d+", "btime 1000", Path("/proc/stat").read_text()))
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
        assert is_alive(os.getpid(), started)
    assert is_alive(os.getpid(), started)
