"""The Slurm job and the container that a process is in, from the text of its /proc/PID/cgroup."""

import re

# Newer Slurm names a job's group by its SLUID. From inside a cgroup namespace, only a path's end shows.
_JOB = re.compile(
    r"(?m)(?:/slurm[^/\n]*/uid_\d+|slurmstepd\.scope|/\.\.(?:/uid_\d+)?)"
    r"/(?:job_(\d+)|(s[0-9A-Z]{13}))(?=/|$)"
)
# Each runtime puts its own word before the same 64 digits. Conmon watches a container from outside.
_CONTAINER = re.compile(
    r"(?m)[/:-](?<!conmon-)([0-9a-f]{12})[0-9a-f]{52}(?:\.scope)?(?=/|$)|/lxc(?:\.payload[./]|/)([^/\n]+)"
)
_RUNTIMES = re.compile(
    r"docker|libpod|containerd|crio|nerdctl|kubepods|/lxc|:/(default|k8s\.io|moby|ecs|\.\.)/"
)


def slurm_job(membership: str) -> str | None:
    found = _JOB.search(membership)
    return found and (found[1] or found[2])


def container(membership: str) -> str | None:
    """Its short id, as `docker ps` shows it, or LXC's name for it. Of one within another, the outer."""
    for line in filter(_RUNTIMES.search, membership.splitlines()):
        if found := _CONTAINER.search(line):
            return found[1] or found[2]
    return None
