import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest

from accelmon.common.errors import UsageError
from accelmon.jobs.records import new_job, new_result
from accelmon.jobs.storage import database
from accelmon.jobs.storage.database import StoreError
from accelmon.jobs.storage.rows import pack
from accelmon.jobs.storage.store import Store

NO_EVIDENCE = {"timings": [], "trace": None}


def add_job(store, **known):
    job = new_job("run", "matmul", 3) | known
    job["id"] = store.add_job(job)
    return job


def add_result(store, job, case, **known):
    usual = {"status": "ok", "workload": "matmul", "device": "cpu", "started": 1.7e9, "ended": 1.7e9}
    return store.keep(job, None, [(new_result(job, case, **usual | known), pack(NO_EVIDENCE))]).results.get(
        case
    )


def execute(store, statement):
    with closing(sqlite3.connect(store.path)) as connection, connection:
        connection.executescript(statement)


def test_reading_creates_nothing():
    assert (Store().jobs(), Store().results()) == ([], [])
    assert not Store().path.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_only_its_owner_can_read_it():
    add_job(Store())
    assert stat.S_IMODE(Store().path.stat().st_mode) == 0o600
    assert stat.S_IMODE(Store().path.parent.stat().st_mode) == 0o700


def test_ids_are_never_reused():
    store = Store()
    first = add_job(store)
    first_result = add_result(store, first, 0)
    store.delete_job(first["uuid"])
    assert store.results() == []
    second = add_job(store)
    assert second["id"] > first["id"] and add_result(store, second, 0) > first_result


def test_a_finished_result_replaces_a_cancelled_one_and_is_never_replaced():
    store = Store()
    job = add_job(store)
    add_result(store, job, 0, status="cancelled")
    assert store.job(job["id"])["finished"] == 0
    add_result(store, job, 0)
    assert add_result(store, job, 0, status="failed") is None
    assert [result["status"] for result in store.results()] == ["ok"]


def test_a_dead_runners_job_is_interrupted_but_another_hosts_is_not_judged():
    store = Store()
    add_job(store), add_job(store), add_job(store, host="elsewhere")
    execute(store, "UPDATE jobs SET pid_started = pid_started - 1 WHERE id > 1")  # as if the PID were reused
    assert [job["status"] for job in store.jobs()] == ["waiting", "interrupted", "waiting"]


def test_a_job_is_found_by_id_uuid_or_name():
    store = Store()
    job = add_job(store, name="it's \udcff")
    assert [store.job(key)["id"] for key in ("1", job["uuid"], "it's \udcff")] == [1, 1, 1]
    with pytest.raises(UsageError, match="The newest are 1"):
        store.job("9" * 30)


def test_pages_are_filtered_and_sorted_with_unknown_values_last():
    store = Store()
    job = add_job(store, name="50% run")
    for case, rate in enumerate([2.0, None, 1.0]):
        add_result(store, job, case, params={"n": 64 << case}, rate=rate and {"value": rate, "unit": "B/s"})

    def ids(**query):
        return [result["id"] for result in store.page(10, **query)]

    assert ids() == [3, 2, 1]
    assert ids(order="rate", descending=False) == [3, 1, 2]
    assert ids(matching="MATMUL n=128 50%") == [2]
    assert ids(matching="5_%") == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda store: execute(store, "PRAGMA user_version = 99"), "newer accelmon"),
        (lambda store: execute(store, "PRAGMA user_version = 0"), "no accelmon store"),
        (lambda store: store.path.write_bytes(b"not SQLite" * 200), "corrupt"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_untouched(spoil, cause):
    store = Store()
    add_job(store)
    spoil(store)
    before = store.path.read_bytes()
    for use in (Store.jobs, add_job):
        with pytest.raises(StoreError, match=cause):
            use(store)
    assert store.path.read_bytes() == before


def test_a_locked_store_is_named(monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_S", 0.05)
    store = Store()
    add_job(store)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked"):
            store.jobs()


@pytest.mark.parametrize("version", range(1, len(database.MIGRATIONS) + 1))
def test_a_store_of_every_format_opens_whole(version, tmp_path):
    store = Store(tmp_path / "old.sqlite")
    execute(store, (Path(__file__).parent / "stores" / f"format-{version}.sql").read_text(encoding="utf-8"))
    (job,) = store.jobs()
    (result,) = store.results()
    assert (job["status"], job["finished"], job["name"]) == ("done", 1, "kept")
    assert (result["workload"], result["params"]["n"], result["check"]["passed"]) == ("matmul", 512, True)
    evidence = store.evidence(result["id"])
    assert len(evidence["timings"]) == result["seconds"]["n"] and evidence["trace"]["devices"]["cpu"]
    assert store.plan(job)["cases"][0]["device"] == "numpy"
