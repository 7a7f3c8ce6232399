"""`run`, when torchrun has started it."""

import time

from accelmon.cli.following import finish
from accelmon.cli.output import warn
from accelmon.common.errors import AccelmonError, UsageError
from accelmon.jobs.planning.plan import Request
from accelmon.jobs.torchrun.node import Node

_POLL_S = 0.1


def run_under_torchrun(request: Request, node: Node, as_json: bool, without_running: bool) -> None:
    """Only node 0 prints the result."""
    from accelmon.jobs.torchrun.runner import start_node

    if node.local_rank > 0:
        return
    if without_running:
        raise UsageError("Under torchrun the case runs in the foreground. Leave out --detach and --dry-run.")
    follower = start_node(request, node)
    if node.index == 0:
        finish(follower, as_json, resumable=False)
    while follower.active:
        time.sleep(_POLL_S)
        follower.poll()
    for note in follower.notes:
        warn(f"Node {node.index}: {note}")
    if follower.status != "done":
        causes = [result["message"] for result in follower.results if result["message"]]
        raise AccelmonError(" ".join([f"The case ended as {follower.status} on node {node.index}.", *causes]))
