import subprocess
import sys

from accelmon.jobs.running.queue import Ticket


def test_first_come_first_served_for_each_device():
    first, both, second, apart = Ticket(["a"]), Ticket(["a", "b"]), Ticket(["b"]), Ticket(["c"])
    assert [ticket.ahead() for ticket in (first, both, second, apart)] == [0, 1, 1, 0]
    first.release()
    assert (both.ahead(), second.ahead()) == (0, 1)
    both.release()
    assert second.ahead() == 0


def test_a_killed_holder_holds_up_no_one():
    code = "from accelmon.jobs.running.queue import Ticket; held = Ticket(['a']); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        ticket = Ticket(["a"])
        assert ticket.ahead() == 1
        holder.kill()
    assert ticket.ahead() == 0
