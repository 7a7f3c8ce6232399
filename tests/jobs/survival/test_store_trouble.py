"""The store is moved, replaced, locked or corrupt under a job."""

import io
import json
import shutil
import sqlite3
from contextlib import closing, contextmanager, nullcontext

import psutil
import pytest

from accelmon.common.errors import AccelmonError
from accelmon.jobs.follower import Follower
from accelmon.jobs.records import new_job, new_result
from accelmon.jobs.running.launch import register
from accelmon.jobs.running.recorder import Recorder
from accelmon.jobs.service import JobService
from accelmon.jobs.storage import database
from accelmon.jobs.storage.store import Store
from accelmon.reports.exchange.export import export_lines, import_stream
from tests.reports.made_up import case, evidence
from tests.rigs.processes import ACCELMON, eventually, posix_only

PLAN = {"cases": "stands for a plan"}


def begin(title):
    register(job := new_job("run", title, 3), PLAN)
    (recorder := Recorder(job)).running()
    return recorder


def save(recorder, place):
    known = case(workload=recorder.job["title"], started=1.7e9, ended=1.7e9 + 1)
    recorder.save(new_result(recorder.job, place, **known), evidence())


def held(store):
    return {
        job["title"]: (job["status"], [result["workload"] for result in store.results(job["id"])])
        for job in store.jobs()
    }


def as_if_killed(recorder):
    opened, rest = recorder.folder.events.read_text().split("\n", 1)
    recorder.folder.events.write_text(f"{json.dumps(json.loads(opened) | {'started': -1})}\n{rest}")
    with closing(sqlite3.connect(Store().path)) as connection, connection:
        connection.execute("UPDATE jobs SET pid_started = -1")


@contextmanager
def locked():
    with closing(sqlite3.connect(Store().path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def short_patience(monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_S", 0.01)
    monkeypatch.setattr(database, "MOMENT_S", 0.01)


def test_a_job_whose_store_was_moved_is_put_back_whole_beside_the_new_job_1(tmp_path):
    old = begin("old")
    viewer = Follower(dict(old.job))
    save(old, 0)
    Store().path.rename(tmp_path / "moved")
    new = begin("new")
    for place in (1, 2):
        save(new, place), save(old, place)
    new.end("failed"), old.end("done")

    store = Store()
    assert held(store) == {"new": ("failed", ["new"] * 2), "old": ("done", ["old"] * 3)}
    assert store.plan(old.job) == PLAN and all(store.evidence(r["id"]) == evidence() for r in store.results())
    viewer.poll()
    assert viewer.results == store.results(2) and viewer.job["id"] == 2 and "job 2" in viewer.notes[0]
    export = "".join(export_lines(store, store.jobs())).encode()
    assert import_stream(Store(tmp_path / "elsewhere"), io.BytesIO(export), "x") == (2, 5)
    JobService().delete(store.job(1))
    assert old.folder.events.exists() and not new.folder.path.exists()


def test_an_older_copy_of_the_store_gains_what_it_lacks(tmp_path):
    recorder = begin("job")
    shutil.copy(Store().path, tmp_path / "backup")
    save(recorder, 0)
    (tmp_path / "backup").replace(Store().path)
    recorder.end("cancelled")
    assert held(Store()) == {"job": ("cancelled", ["job"])}


def test_a_job_that_ends_under_a_lock_is_stored_by_the_next_reader(short_patience):
    recorder, service = begin("job"), JobService()
    with locked():
        save(recorder, 0), recorder.end("done")
        assert service.page(9) == [] and "Left out 1 result in" in service.left_out()
    # Its runner lives on, as a notebook does after `measure`.
    assert held(service) == {"job": ("done", ["job"])} and service.left_out() is None
    assert service.evidence(1) == evidence()


@pytest.mark.parametrize("unsaved", [False, True])
def test_a_slow_reader_does_not_bring_back_a_job_that_was_deleted(short_patience, monkeypatch, unsaved):
    recorder, settle = begin("job"), Store.settle
    with locked() if unsaved else nullcontext():
        save(recorder, 0)
    as_if_killed(recorder)

    def after_another_reader(*arguments):
        monkeypatch.setattr(Store, "settle", settle)
        JobService().delete(recorder.job)
        settle(*arguments)

    monkeypatch.setattr(Store, "settle", after_another_reader)
    assert JobService().jobs() == []


def test_a_job_that_was_renamed_as_it_ran_keeps_its_name_in_a_new_store(tmp_path):
    recorder = begin("job")
    JobService().rename(recorder.job["uuid"], "best")
    save(recorder, 0)
    Store().path.rename(tmp_path / "moved")
    recorder.end("done")
    assert Store().job("best")["finished"] == 1


def test_a_job_whose_runner_could_not_sign_for_it_is_not_taken_for_interrupted(short_patience):
    register(job := new_job("run", "job", 3), PLAN)
    with closing(sqlite3.connect(Store().path)) as connection, connection:
        connection.execute("UPDATE jobs SET pid_started = -1")  # its launcher has gone
    with locked():
        Recorder(job)
    service = JobService()
    assert service.job(1)["status"] == "waiting"
    with pytest.raises(AccelmonError, match="Stop it first"):
        service.delete(job)


def test_a_job_that_ran_on_a_corrupt_store_is_in_the_next_one(home, tmp_path):
    home.mkdir()
    Store().path.write_bytes(b"not SQLite" * 200)
    recorder = begin("job")
    save(recorder, 0), recorder.end("done")
    Store().path.rename(tmp_path / "corrupt")
    service = JobService()
    assert held(service) == {"job": ("done", ["job"])} and Store().plan(recorder.job) == PLAN
    service.delete(service.job(1))
    assert service.jobs() == []


def test_a_result_that_release_0_1_0_left_in_its_events_is_recovered():
    recorder = begin("job")
    for place, unit in enumerate(["B/s", None]):
        result = new_result(recorder.job, place, **case(unit=unit, started=1.7e9, ended=1.7e9))
        recorder.emit({"event": "result", "result": result})
    as_if_killed(recorder)
    service = JobService()
    assert held(service) == {"job": ("interrupted", ["matmul"])}
    assert "rate.unit is not text" in service.left_out()


@posix_only
@pytest.mark.slow
def test_a_runner_killed_as_it_waits_for_a_lock_loses_nothing(accelmon, spawn, home, tmp_path):
    wait = f"while [ ! -e '{tmp_path}/go' ]; do sleep 0.05; done; exit 3"
    spawn(*ACCELMON, "exec", "--detach", "sh", "-c", wait).communicate()
    eventually(lambda: Store().job(1)["status"] == "running")
    (events,) = home.glob("jobs/*/events.jsonl")
    with locked():
        (tmp_path / "go").touch()
        eventually(lambda: '"exit_code"' in events.read_text(), 20)
        psutil.Process(json.loads(events.read_text().splitlines()[0])["pid"]).kill()
        eventually(lambda: Store().job(1)["status"] == "interrupted")
    (result,) = accelmon("results", "--json").records
    assert result["details"]["exit_code"] == 3 and Store().evidence(result["id"])["timings"]
