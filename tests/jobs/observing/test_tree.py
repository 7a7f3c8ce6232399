"""Whose child a process is, where the system lists no children."""

from types import SimpleNamespace

import psutil
import pytest

from accelmon.jobs.observing import tree


@pytest.mark.parametrize(
    ("platform", "children"),
    [
        ("win32", [11]),  # 12 is an orphan, whose parent's PID has been given to another process
        ("darwin", [11, 12]),  # an orphan has a new parent, so 12 only started after the clock was set back
    ],
)
def test_a_child_that_seems_older_than_its_parent(platform, children, monkeypatch):
    rows = [(10, 1, 50.0), (11, 10, 60.0), (12, 10, 40.0)]
    listed = [SimpleNamespace(pid=pid, info={"ppid": ppid, "create_time": born}) for pid, ppid, born in rows]
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "process_iter", lambda _: listed)
        patch.setattr(tree, "sys", SimpleNamespace(platform=platform))
        assert tree._children_of_all() == {10: children}
