import asyncio
import inspect
import socket
import time
from types import SimpleNamespace

import pytest

from accelmon.jobs.follower import Follower
from accelmon.jobs.service import JobService
from tests.tui.scene import HOST, NOW, WORKLOADS, begin_job


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs `async def` tests."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture
def staged(monkeypatch):
    """The same host, clock, time zone, colours and workloads on any machine."""
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: HOST)
        patch.setattr(time, "localtime", time.gmtime)
        patch.setattr("accelmon.tui.panes.job.time", SimpleNamespace(time=lambda: NOW))
        patch.setattr("accelmon.tui.state.jobs._IDLE_S", 0.03)
        patch.setattr("accelmon.tui.state.jobs._BUSY_S", 0.03)
        patch.setattr("accelmon.tui.state.launching.broken_plug_ins", dict)
        for module in ("tui.panes.launcher", "jobs.planning.plan"):
            patch.setattr(f"accelmon.{module}.catalogue", lambda: WORKLOADS)
        patch.setenv("TERM", "xterm-256color")
        for variable in ("NO_COLOR", "COLORTERM", "SLURM_JOB_ID"):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture
def plans(monkeypatch):
    """Each plan that the screen starts. No worker runs."""
    started = []

    def start(_, plan):
        follower = Follower(begin_job(plan["title"]).job)
        started.append(plan)  # last, since a test may end at this
        return follower

    monkeypatch.setattr(JobService, "start", start)
    return started
