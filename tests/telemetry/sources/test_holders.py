import os
import subprocess
import sys
import time

import psutil
import pytest

from accelmon.common.processes import start_time
from accelmon.telemetry.sources import cgroups, holders
from tests.rigs.processes import eventually, linux_only
from tests.rigs.watching import pick

ID = "3f9a1c2b7d10" + "e" * 52
POD = "pod0b1c2d3e_4f50_6172_8394_a5b6c7d8e9f0"
NEW_KEYS = ("age_s", "host_memory_bytes", "slurm_job", "container")


@pytest.fixture(autouse=True)
def _nothing_known(monkeypatch):
    monkeypatch.setattr(holders, "_holders", {})


@pytest.mark.parametrize(
    ("membership", "job"),
    [
        (
            "5:cpuset:/\n4:devices:/slurm/uid_1000/job_4812/step_0/task_0\n0::/system.slice/slurmd.service",
            "4812",
        ),
        ("3:freezer:/slurm_node7/uid_0/job_9", "9"),
        ("0::/system.slice/slurmstepd.scope/job_4812/step_batch/user/task_0", "4812"),
        ("0::/system.slice/node7_slurmstepd.scope/job_4812/step_extern/user/task_special", "4812"),
        ("0::/system.slice/slurmstepd.scope/s8BQ2ZK4M1TC00/step_0/user/task_0", "s8BQ2ZK4M1TC00"),
        ("0::/../../../../job_77/step_0/user/task_0", "77"),
        ("0::/system.slice/slurmstepd.scope/system", None),
        ("0::/user.slice/job_5", None),
    ],
)
def test_slurm_jobs(membership, job):
    assert (cgroups.slurm_job(membership), cgroups.container(membership)) == (job, None)


@pytest.mark.parametrize(
    ("path", "container"),
    [
        (f"/docker/{ID}", ID[:12]),
        (f"/system.slice/docker-{ID}.scope", ID[:12]),
        (f"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{ID}.scope/container", ID[:12]),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        (f"/default/{ID}", ID[:12]),
        (f"/system.slice/nerdctl-{ID}.scope", ID[:12]),
        (f"/kubepods/burstable/{POD}/{ID}", ID[:12]),
        (f"/kubepods.slice/kubepods-{POD}.slice/cri-containerd-{ID}.scope", ID[:12]),
        (f"/kubepods.slice/kubepods-{POD}.slice/crio-{ID}.scope", ID[:12]),
        (f"/system.slice/containerd.service/kubepods-{POD}.slice:cri-containerd:{ID}", ID[:12]),
        (f"/lxc.payload.lab/system.slice/docker-{ID}.scope", "lab"),
        ("/lxc/101/ns/init.scope", "101"),
        ("/lxc.monitor.lab", None),
        ("/system.slice/docker.service", None),
        (f"/batch/{ID}", None),
    ],
)
def test_containers(path, container):
    assert cgroups.container(f"1:name=systemd:/\n0::{path}\n") == container


@linux_only
def test_a_process_is_described_as_psutil_sees_it(simulate):
    me = psutil.Process()
    simulate().root.put_in_cgroup(me.pid, f"2:cpu:/slurm/uid_0/job_7/step_0\n0::/docker/{ID}")
    process = holders.describe(me.pid, local=True)
    expected = {
        "user": me.username(),
        "started": pytest.approx(start_time(me.pid), abs=0.005),
        "age_s": pytest.approx(time.time() - me.create_time(), abs=3),
        "host_memory_bytes": pytest.approx(me.memory_info().rss, rel=0.1),
        "slurm_job": "7",
        "container": ID[:12],
    }
    assert pick(process, expected) == expected


@linux_only
def test_a_pid_that_may_be_another_machines_gets_none_of_it(simulate, monkeypatch):
    simulate().root.put_in_cgroup(os.getpid(), f"0::/docker/{ID}")
    monkeypatch.setattr(holders, "drivers_share_our_pids", lambda: False)
    assert pick(holders.describe(os.getpid()), NEW_KEYS) == dict.fromkeys(NEW_KEYS)


@linux_only
@pytest.mark.slow
def test_it_is_followed_into_another_program_and_to_its_end(tmp_path):
    odd = tmp_path / "a) b (c"
    odd.symlink_to("/bin/cat")
    with subprocess.Popen(
        ["sh", "-c", 'read _; exec "$0" -', odd], stdin=subprocess.PIPE, bufsize=0
    ) as child:
        eventually(lambda: holders.describe(child.pid, local=True)["command"].startswith("sh -c"))
        child.stdin.write(b"\n")
        eventually(lambda: holders.describe(child.pid, local=True)["command"] == f"{odd} -", 10)
        assert holders.describe(child.pid, local=True)["started"] == pytest.approx(start_time(child.pid))
        child.stdin.close()
        eventually(lambda: holders.describe(child.pid, local=True)["started"] is None)
        ended = holders.describe(child.pid, local=True)
    assert (ended["command"], ended["age_s"], ended["host_memory_bytes"]) == (f"{odd} -", None, None)


@linux_only
def test_the_samplers_own_imports_leave_out_psutil():
    modules = "sampling.main sources.holders sources.amdgpu sources.amd_tools sources.apple sources.intel"
    script = "; ".join(f"import accelmon.telemetry.{module}" for module in modules.split())
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['psutil'] = None; {script}"], check=True)
