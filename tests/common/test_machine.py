"""A Mac takes its name from the network that it is on."""

import ctypes
import socket
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from accelmon.common import machine
from accelmon.common.machine import host_name, is_here
from accelmon.jobs.records import new_job
from accelmon.jobs.storage.store import Store


@pytest.fixture
def become(monkeypatch):
    """`become(name, hardware)` is what follows a change of network, or a login to another machine."""

    def change(name, hardware=b"A" * 16, platform="darwin"):
        def gethostuuid(into, _patience):
            into.raw = hardware or bytes(16)
            return 0 if hardware else -1

        monkeypatch.setattr(socket, "gethostname", lambda: name)
        monkeypatch.setattr(machine, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(gethostuuid=gethostuuid))
        for function in vars(machine).values():
            getattr(function, "cache_clear", lambda: None)()

    yield change
    change("")


def add_dead_job(store):
    store.add_job(new_job("run", "matmul", 1))
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute("UPDATE jobs SET status = 'running', pid_started = -1")


def test_a_job_that_died_on_another_network_is_interrupted_and_can_be_taken_up(become):
    become("anas-air.local")
    add_dead_job(store := Store())
    become("dhcp-10-2.example.edu")
    (job,) = store.jobs()
    assert (job["host"], job["status"]) == ("anas-air.local", "interrupted")
    assert is_here(job["host"]) and host_name() == "dhcp-10-2.example.edu"
    store.reopen(job)


@pytest.mark.parametrize(
    ("platform", "first", "second"),
    [("darwin", b"A" * 16, b"B" * 16), ("darwin", None, None), ("linux", b"A" * 16, b"A" * 16)],
    ids=["two Macs", "Macs that do not say which they are", "nodes from one image"],
)
def test_another_machine_with_the_same_home_folder_judges_no_job(become, platform, first, second):
    become("node1", first, platform)
    add_dead_job(store := Store())
    become("node2", second, platform)
    assert [job["status"] for job in store.jobs()] == ["running"]


def test_a_name_that_passes_to_another_mac_is_that_macs(become):
    for name, hardware in [("mac.lan", b"A" * 16), ("mac.lan", b"B" * 16), ("ana.local", b"A" * 16)]:
        become(name, hardware)
        assert is_here(name)
    assert not is_here("mac.lan")


def test_with_nowhere_to_keep_names_the_present_one_counts(become, home):
    home.write_text("in the folder's way")
    become("mac.lan")
    assert [is_here(name) for name in ("mac.lan", "other", "../\0\udcff", None)] == [
        True,
        False,
        False,
        False,
    ]
