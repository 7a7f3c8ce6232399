"""Which machine this is, to the jobs and readings that name one."""

import socket


def host_name() -> str:
    return socket.gethostname()


def is_here(host: str | None) -> bool:
    """Is that name, from a job, a result or a sample, this machine's?"""
    return host == host_name()
