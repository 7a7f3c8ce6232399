import os
import signal
import sys
from contextlib import ExitStack, closing

import pytest

from accelmon.jobs.running import queue
from accelmon.jobs.running.queue import Ticket, queued_devices
from tests.rigs.processes import posix_only, spawn  # noqa: F401

HOLDER = """
from accelmon.jobs.running.queue import Ticket
held = Ticket("benchmark", ["a"])
print(flush=True); input()
"""
# Each makes a folder in its turn, which fails if another is in there too.
RACER = """
import os, sys, time
from accelmon.jobs.running.queue import Ticket
print(flush=True); input()
for _ in range(100):
    ticket = Ticket("benchmark", ["a"])
    while not ticket.look().clear:
        time.sleep(0.0005)
    os.mkdir(sys.argv[1]); time.sleep(0.0005); os.rmdir(sys.argv[1])
    ticket.close()
"""


@pytest.fixture
def take():
    """`take("ab", "c")` wants devices a and b at once, or else c."""
    with ExitStack() as stack:
        yield lambda *choices, kind="benchmark": stack.enter_context(closing(Ticket(kind, choices)))


def test_first_come_first_served_for_each_device(take):
    first, both, second, apart = take("a"), take("ab"), take("b"), take("c")
    assert [ticket.look().ahead for ticket in (first, both, second, apart)] == [0, 1, 1, 0]
    first.close()
    assert (both.look().clear, second.look().clear) == ([0], [])
    both.close()
    assert second.look().clear == [0]


def test_a_command_that_would_take_any_card_holds_its_place_on_all_until_it_has_one(take):
    running, any_card = take("a"), take("a", "b", "c", kind="command")
    on_b, on_c = take("b"), take("c")
    assert [ticket.look().clear for ticket in (any_card, on_b, on_c)] == [[1, 2], [], []]
    assert queued_devices().keys() == {"a", "b", "c"}
    any_card.begin(1)
    assert [ticket.look().clear for ticket in (running, on_b, on_c)] == [[0], [], [0]]
    assert os.getpid() in queued_devices()["b"] and not queued_devices()["c"]


def test_commands_give_way_to_a_claim_however_late_and_benchmarks_do_not(take):
    command, claim = take("a", kind="command"), take("ab", kind="claim")
    claim.begin(0)
    assert not queued_devices()
    assert [ticket.look().clear for ticket in (command, take("b"), take("b", kind="claim"))] == [[], [0], []]
    claim.close()
    assert command.look().clear == [0]


def test_one_that_is_held_up_as_it_joins_goes_behind_those_that_came_meanwhile(take, monkeypatch):
    meanwhile, real = [], queue.uuid4

    def slow_name():
        monkeypatch.setattr(queue, "uuid4", real)
        passing = take("a")
        meanwhile.append(take("a"))
        passing.close()
        assert meanwhile[0].look().clear
        return real()

    monkeypatch.setattr(queue, "uuid4", slow_name)
    assert take("a").look().ahead == 1


def test_a_killed_holder_holds_up_no_one_and_leaves_nothing(take, spawn, tmp_path):  # noqa: F811
    holder = spawn(sys.executable, "-c", HOLDER)
    holder.stdout.readline()
    ticket = take("a")
    assert ticket.look().ahead == 1
    holder.kill()
    holder.wait()
    assert ticket.look().clear == [0]
    ticket.begin(0)
    ticket.close()
    assert not os.listdir(tmp_path / "turns")  # noqa: PTH208


@pytest.mark.slow
def test_jobs_that_join_at_once_never_overlap(spawn, tmp_path):  # noqa: F811
    racers = [spawn(sys.executable, "-c", RACER, tmp_path / "in-turn") for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [(racer.stderr.read(), racer.wait()) for racer in racers] == [("", 0)] * 4


@pytest.mark.slow
@posix_only
def test_a_job_that_is_stopped_at_any_moment_keeps_nobody_from_joining(take, spawn, tmp_path):  # noqa: F811
    racer = spawn(sys.executable, "-c", RACER.replace("100", "10**9"), tmp_path / "in-turn")
    racer.stdout.readline()
    print(file=racer.stdin, flush=True)
    for _ in range(300):
        racer.send_signal(signal.SIGSTOP)
        os.waitpid(racer.pid, os.WUNTRACED)
        with closing(take("b")) as ticket:
            assert ticket.look().clear == [0]
        racer.send_signal(signal.SIGCONT)
