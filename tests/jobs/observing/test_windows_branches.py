"""The logic of the Windows branches, on made-up facts."""

import sys
from types import SimpleNamespace

import psutil

from accelmon.cli.observe import _leave_as
from accelmon.common.processes import shell_command
from accelmon.jobs.observing.supervisor import _for_popen
from accelmon.jobs.observing.tree import _children_of_all


def test_a_line_reaches_cmd_with_its_quotes_as_typed(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setenv("COMSPEC", "cmd.exe")
        windows.setattr(sys, "platform", "win32")
        line, other = _for_popen(shell_command('train --name "a b"')), _for_popen(["train", "/c", "a b"])
    assert line == '"cmd.exe" /s /c "train --name "a b""'
    assert other == ["train", "/c", "a b"]


def test_an_orphan_is_no_child_of_a_later_process_with_its_parents_pid(monkeypatch):
    rows = [(10, 1, 50.0), (11, 10, 60.0), (12, 10, 40.0)]
    listed = [SimpleNamespace(pid=pid, info={"ppid": ppid, "create_time": born}) for pid, ppid, born in rows]
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "process_iter", lambda _: listed)
        assert _children_of_all() == {10: [11]}


def test_a_crashs_status_fits_what_exit_takes():
    assert _leave_as(0xC0000005) == -1073741819
    assert _leave_as(3) == 3
