"""A plug-in that answers with nonsense, or starts processes and leaves them."""

import json
from contextlib import suppress

import psutil
import pytest

from accelmon.jobs import service
from tests.rigs.processes import ACCELMON, eventually, linux_only, living_under

pytestmark = pytest.mark.slow
SOURCE = """
import os, subprocess, time
from accelmon import Trial, Workload

WORKLOAD = Workload(id="odd", summary="Misbehaves", run="odd:run", backends=("numpy",))
GOOD = dict(method="exact", passed=True, relative_error=None)

def run(bench):
    unit, check, change = "B/s", GOOD, {{}}
    {}
    measured = bench.time(Trial(lambda: sum(range(99)), 1, unit, lambda: check))
    measured.details.update(change)
    return measured
"""
RUN = ["run", "odd", "-d", "numpy", "--min-time", 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("unit = None", "unit is None"),
        ("check = GOOD | {'passed': 'False'}", "check.passed is not true or false"),
    ],
)
def test_nonsense_fails_its_case_and_spoils_nothing(accelmon, install, line, cause):
    install("odd", "odd:WORKLOAD", SOURCE.format(line))
    assert "✓" not in accelmon(*RUN, status=1).stdout
    done = accelmon("results", "--json")
    assert [(result["status"], result["rate"]) for result in done.records] == [("failed", None)]
    assert cause in done.records[0]["message"] and not done.stderr


@pytest.mark.parametrize(("passed", "status"), [(1, "ok"), (0, "wrong")])
def test_a_loose_answer_is_kept(accelmon, install, passed, status):
    line = f"check = dict(passed={passed}); change = dict(left_out=3, device_state='hot', key=2**600)"
    install("odd", "odd:WORKLOAD", SOURCE.format(line))
    (result,) = accelmon(*RUN, "--json", status=1 - passed).records
    assert result["status"] == status and result["check"]["passed"] is bool(passed)
    assert accelmon("results", "--json").records == [result]


def test_nonsense_as_progress_stops_no_viewer(accelmon, install):
    install(
        "odd", "odd:WORKLOAD", SOURCE.format("time.sleep(0.3); bench.progress('half', 3); time.sleep(0.5)")
    )
    assert "✓" in accelmon(*RUN).stdout


def sleepers(home):
    found = []
    for process in living_under(home):
        with suppress(psutil.Error):
            found += [process] * (process.name() == "sleep")
    return found


# A plain child, an orphan in a session of its own, and a child with little of our environment.
LITTER = (
    "subprocess.Popen(['sleep', '600']); os.system('(setsid sleep 600 &)'); "
    "subprocess.Popen(['/bin/sleep', '600'], env={'ACCELMON_HOME': os.environ['ACCELMON_HOME']})"
)


@linux_only
def test_its_children_die_with_a_killed_runner(accelmon, install, spawn, home):
    install("odd", "odd:WORKLOAD", SOURCE.format(f"{LITTER}; time.sleep(600)"))
    spawn(*ACCELMON, *RUN)
    eventually(lambda: len(sleepers(home)) == 3)
    (events,) = home.glob("jobs/*/events.jsonl")
    psutil.Process(json.loads(events.read_text().splitlines()[0])["pid"]).kill()
    eventually(lambda: not living_under(home), 20)


@linux_only
def test_its_children_die_when_a_stuck_runner_is_cancelled(install, spawn, home, monkeypatch):
    monkeypatch.setattr(service, "_PATIENCE_S", 0)
    install("odd", "odd:WORKLOAD", SOURCE.format(f"{LITTER}; time.sleep(600)"))
    spawn(*ACCELMON, *RUN)
    eventually(lambda: len(sleepers(home)) == 3)
    (events,) = home.glob("jobs/*/events.jsonl")
    psutil.Process(json.loads(events.read_text().splitlines()[0])["pid"]).suspend()
    jobs = service.JobService()
    jobs.cancel(jobs.job(1))
    eventually(lambda: not living_under(home), 20)


@linux_only
def test_its_children_end_with_the_job(accelmon, install, spawn, home):
    install("odd", "odd:WORKLOAD", SOURCE.format(LITTER))
    accelmon(*RUN)
    eventually(lambda: not living_under(home), 20)
