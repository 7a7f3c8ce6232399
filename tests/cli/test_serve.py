# ruff: noqa: F811
import json
import re
import shutil
import socket
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from accelmon.jobs.records import new_job, new_result
from accelmon.jobs.storage.rows import pack
from accelmon.jobs.storage.store import Store
from accelmon.metering.records import Evidence
from tests.reports.made_up import HOSTILE, broken, case, command_details, readings
from tests.rigs.processes import ACCELMON, spawn  # noqa: F401
from tests.rigs.sshd import LOOPBACK, free_port

pytestmark = pytest.mark.timeout(120)

SECRET = "train.py --token hunter2"


def get(url, data=None):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, data) as answer:
        return answer.read().decode()


def serve(spawn):
    server = spawn(*ACCELMON, "serve", "--port", 0)
    return server, re.search(r"http://\S+", server.stderr.readline())[0]


@pytest.fixture
def served(simulate, spawn):
    """Two cards, the second with no power reading, a running command, and results."""
    first, second = simulate(nvidia=2).nvidia
    first.constant(40)
    first.set(clock_mhz=1500, throttle=["thermal"])
    second.refuse("energy")
    store, job = Store(), new_job("exec", SECRET, 5, name=HOSTILE[1] + HOSTILE[7] + "\\\n")
    results = [
        case(1e12),
        case(2e12, flags=["noisy"], telemetry={"nvidia:0": readings()}),
        case(3e9, workload="transfer", unit="B/s"),
        broken("failed", SECRET, workload="exec", params={"command": SECRET}, details=command_details()),
    ]
    for place, keys in enumerate(results):
        result = new_result(job, place, started=1.7e9, ended=1.7e9 + place, **keys)
        store.keep(job, None, [(result, pack(Evidence(timings=[], trace=None)))])
    return serve(spawn)


def values(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return [s.value for s in samples if s.name == f"accelmon_{name}" and labels.items() <= s.labels.items()]


@pytest.mark.slow
def test_metrics_are_in_base_units_with_the_unknown_and_the_private_left_out(served):
    server, url = served
    text = get(url)
    assert values(text, "device_utilization_ratio", device="nvidia:0") == [0.4]
    assert values(text, "device_clock_hertz", device="nvidia:0") == [1.5e9]
    assert values(text, "device_throttled", device="nvidia:0", reason="thermal") == [1]
    assert [len(values(text, "device_energy_joules_total", device=f"nvidia:{n}")) for n in (0, 1)] == [1, 0]
    assert values(text, "job_finished_cases", job_id="1") == [4]
    assert values(text, "result_flop_per_second", params="n=1024 precision=fp32") == [2e12]
    assert values(text, "result_energy_joules", monitored="nvidia:0") == [336]
    assert values(text, "result_info", workload="exec", status="failed") == [1]
    assert values(text, "store_whole") == [1]
    assert "hunter2" not in text
    listening = [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [LOOPBACK]
    with pytest.raises(urllib.error.HTTPError, match="405"):
        get(url, data=b"x")


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus")
def test_promtool_passes_it_and_prometheus_scrapes_it(served, spawn, tmp_path):
    _, url = served
    checked = subprocess.run(["promtool", "check", "metrics"], input=get(url), capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    targets = [{"targets": [url.split("/")[2]]}]
    config = {
        "scrape_configs": [{"job_name": "accelmon", "scrape_interval": "1s", "static_configs": targets}]
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"{LOOPBACK}:{free_port()}"
    prometheus = spawn(
        "prometheus",
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/tsdb",
        f"--web.listen-address={address}",
        stderr=None,
    )
    found = []
    while not found:
        assert prometheus.poll() is None
        time.sleep(0.2)
        with suppress(OSError):
            answer = get(f"http://{address}/api/v1/query?query=accelmon_device_utilization_ratio")
            found = json.loads(answer)["data"]["result"]
    assert {series["metric"]["device"]: series["value"][1] for series in found}["nvidia:0"] == "0.4"


@pytest.mark.slow
def test_a_broken_store_does_not_stop_the_readings(spawn, home):
    home.mkdir()
    (home / "results.sqlite").write_text("not a database, " * 100)
    text = get(serve(spawn)[1])
    assert values(text, "store_readable") == [0]
    assert values(text, "device_memory_size_bytes", device="cpu")[0] > 0


# Each scrape meets a fault. It says when it is done with each client.
FAULTY = """
import socketserver
from accelmon.__main__ import main
from accelmon.jobs.service import JobService
JobService.active_jobs = lambda _: 1 / 0
socketserver.TCPServer.shutdown_request = lambda _, request: (request.close(), print(flush=True))
main()
"""


@pytest.mark.slow
def test_a_client_that_hangs_up_is_passed_over_and_a_fault_gets_one_line(spawn):
    server = spawn(sys.executable, "-c", FAULTY, "serve", "--port", 0)
    url = re.search(r"http://\S+", server.stderr.readline())[0]
    with socket.create_connection((LOOPBACK, urlsplit(url).port)) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # ends with a reset
    server.stdout.readline()
    with pytest.raises(urllib.error.HTTPError, match="500"):
        get(url)
    server.terminate()
    (line,) = server.stderr.read().splitlines()
    assert "ZeroDivisionError" in line and "crashes.log" in line


def test_a_port_in_use_is_named(accelmon):
    with socket.create_server((LOOPBACK, 0)) as taken:
        assert "--port" in accelmon("serve", "--port", taken.getsockname()[1], status=1).stderr
