import shutil
from datetime import datetime

import pytest

from accelmon.common.errors import AccelmonError
from accelmon.jobs.validation import validate_evidence, validate_job, validate_result
from accelmon.reports.compare.comparison import compare_jobs
from accelmon.reports.lambda_suite import report as lambda_report
from accelmon.reports.lambda_suite.configs import short_cpu_name
from accelmon.reports.lambda_suite.logs import read_logs
from accelmon.reports.lambda_suite.report import lambda_summaries, write_lambda_report
from accelmon.workloads.training.cnn import BATCHES, WORKLOAD
from tests.reports.made_up import broken, case, job_of, stored

I9 = {"cpu": "Intel(R) Core(TM) i9-9900K CPU @ 3.60GHz", "versions": {"torch": "2.9.0"}}
FACTS = {
    "input_size": 224,
    "parameter_bytes": 98 * 2**20,
    "feature_bytes": 80 * 2**20,
    "multiply_adds": 3.858e9,
}
LOG = "resnet50-syn-replicated-fp32-1gpus-64-{}.log"
count_models = lambda_report._count_models


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setattr(lambda_report, "_count_models", dict)


def cnn(rate, repeat=1, device="cuda:0", **params):
    """With the parameters of the full preset."""
    params = WORKLOAD.complete(
        {parameter.name: parameter.default for parameter in WORKLOAD.parameters} | params
    )
    known = {"workload": "cnn", "device": device, "params": params, "repeat": repeat}
    known |= {"device_name": "TITAN RTX", "details": FACTS}
    return case(rate, unit="images/s", **known) if rate else broken("out-of-memory", **known)


def tensorflow_log(path, rate="322.99", loss="7.9"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        "TensorFlow:  1.13",
        "Num batches: 100",
        f"100\timages/sec: 323.1 +/- 0.2 (jitter = 1.5)\t{loss}",
    ]
    path.write_text("\n".join([*lines, "-" * 64, f"total images/sec: {rate}" if rate else "", ""]))


def imported(folder):
    ((job, kept),), _ = read_logs(folder)
    validate_job(job)
    for result, evidence in kept:
        validate_result(result)
        validate_evidence(evidence)
    return job | {"finished": len(kept)}, [result for result, _ in kept]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (I9["cpu"], "i9-9900K"),
        ("Intel(R) Xeon(R) CPU E5-2650 v4 @ 2.20GHz", "E5-2650"),
        ("13th Gen Intel(R) Core(TM) i7-13700K", "i7-13700K"),
        ("AMD Ryzen 9 5950X 16-Core Processor", "5950X"),
        ("Apple M2 Pro", "Apple M2 Pro"),
        (None, "unknown"),
    ],
)
def test_cpu_names(name, short):
    assert short_cpu_name(name) == short


def test_the_folder_and_the_summary_are_laid_out_as_the_suites(tmp_path):
    cases = [cnn(500, precision="fp16", mode="parameter-server"), cnn(320), cnn(600, device="cuda:0+cuda:1")]
    write_lambda_report([job_of(*cases, machine=I9)], tmp_path)
    logs = tmp_path / "i9-9900K-TITAN_RTX.logs"
    assert sorted(path.name for path in logs.iterdir()) == [
        "resnet50-syn-parameter_server-fp16-1gpus-64-1.log",
        "resnet50-syn-replicated-fp32-1gpus-64-1.log",
        "resnet50-syn-replicated-fp32-2gpus-64-1.log",
    ]
    assert (logs / LOG.format(1)).read_text().endswith("\ntotal images/sec: 320.00\n")
    summary = (tmp_path / "summary_gpu1.md").read_text()
    assert summary.startswith("SUMMARY\n===\n| model | input size | param mem | feat. mem | flops |\n")
    assert "| resnet50 | 224 x 224 | 98 MiB | 80 MiB | 3.86 GMAC |" in summary
    table = "**syn-replicated-fp32-1gpus**\n\nConfig | i9-9900K-TITAN_RTX |\n:------:|:------:|\n"
    assert summary.index(table + "resnet50 |320.00 |\nresnet152 |- |") < summary.index(
        "parameter_server-fp16"
    )
    assert "resnet50 |600.00 |" in (tmp_path / "summary_gpu2.md").read_text()


def test_a_missing_repeat_is_never_averaged_in(tmp_path):
    job = job_of(
        cnn(300), cnn(None, 2), cnn(310, 3), cnn(None, model="vgg16"), cnn(9, model="alexnet"), machine=I9
    )
    write_lambda_report([job], tmp_path)
    summary = (tmp_path / "summary_gpu1.md").read_text()
    assert "resnet50 |305.00 (2 of 3 repeats) |" in summary
    assert "vgg16 |out-of-memory |" in summary
    assert "alexnet |9.00 (1 of 3 repeats) |" in summary
    assert sorted(path.name for path in tmp_path.glob("*.logs/resnet50*")) == [LOG.format(1), LOG.format(2)]


def test_unlike_settings_and_machines_are_never_averaged_together():
    first = job_of(cnn(300), cnn(100, batch=2), cnn(900, compile=True), machine=I9)
    summary = lambda_summaries([first, job_of(cnn(200), host="other", machine=I9)])["summary_gpu1.md"]
    assert "Config | i9-9900K-TITAN_RTX | i9-9900K-TITAN_RTX-other |" in summary
    assert "resnet50 |300.00; 100.00 (batch 2) |200.00 |" in summary
    assert "resnet50 |900.00 |- |" in summary.partition("**syn-replicated-fp32-compile-1gpus**")[2]


def test_writing_again_leaves_no_old_repeat_and_spares_the_suites_own_logs(tmp_path):
    logs = tmp_path / "i9-9900K-TITAN_RTX.logs"
    write_lambda_report([job_of(cnn(300), cnn(310, 2), machine=I9)], tmp_path)
    write_lambda_report([job_of(cnn(200), machine=I9)], tmp_path)
    assert [path.name for path in logs.iterdir()] == [LOG.format(1)]
    tensorflow_log(logs / LOG.format(1))
    with pytest.raises(AccelmonError, match="would be lost"):
        write_lambda_report([job_of(cnn(200), machine=I9)], tmp_path)
    assert "322.99" in (logs / LOG.format(1)).read_text()


def test_names_from_outside_cannot_leave_the_folder(tmp_path):
    known = cnn(1, batch="../x", mode="/../") | {"device_name": "../../up"}
    write_lambda_report([job_of(known, machine={"cpu": "/etc/1234"})], tmp_path / "out")
    assert [path.parent for path in tmp_path.rglob("*.log")] == [tmp_path / "out" / "etc_1234-up.logs"]


@pytest.mark.slow
def test_models_that_were_not_run_are_counted():
    pytest.importorskip("torch")
    facts = count_models()
    assert facts.keys() >= BATCHES.keys()
    assert lambda_report._fact_cells(facts["alexnet"])[::3] == ["227 x 227", "0.839 GMAC"]


def test_old_logs_sit_beside_new_results(tmp_path):
    folder = tmp_path / "i9-9900K-TITAN_RTX.logs"
    for repeat, rate in enumerate(["322.99", None, "321.01"], 1):
        tensorflow_log(folder / LOG.format(repeat), rate)
    old, new = imported(folder), job_of(cnn(644), id=2, machine=I9)
    assert [result["status"] for result in old[1]] == ["ok", "failed", "ok"]
    summary = lambda_summaries([old, new])["summary_gpu1.md"]
    assert "Config | i9-9900K-TITAN_RTX (TensorFlow) | i9-9900K-TITAN_RTX |" in summary
    assert "resnet50 |322.00 (2 of 3 repeats) |644.00 |" in summary
    (comparison,) = compare_jobs([old, new])
    assert comparison["ratio"] == pytest.approx(2, rel=0.001)
    assert comparison["differences"]["tensorflow"] == ["1.13", None]


def test_the_suites_later_layout(tmp_path):
    folder = tmp_path / "7502-A100-PCIE-40GB.logs"
    tensorflow_log(
        folder / "real-replicated-fp16-2gpus-inference/vgg16-224/throughput/1", loss="nan 1616621157"
    )
    job, (result,) = imported(tmp_path)
    assert (job["machine"]["cpu"], result["device_name"]) == ("7502", "A100-PCIE-40GB")
    assert result["device"] == "cuda:0+cuda:1"
    assert result["params"].items() >= {"batch": 224, "inference": True, "data": "real"}.items()
    assert "not finite" in result["message"]


@pytest.mark.parametrize(
    ("step", "started"), [("7.9 1583316060", 1583316060), ("7.9", datetime(2020, 3, 2, 10).timestamp())]
)
def test_the_date_is_the_logs_and_not_the_files(tmp_path, step, started):
    path = tmp_path / "cpu-card.logs" / LOG.format(1)
    tensorflow_log(path, loss=step)
    path.write_text("2020-03-02 10:00:00.000000: I loader.cc:1] opened\n" + path.read_text())
    job, (result,) = imported(tmp_path)
    assert job["created"] == result["started"] == started


@pytest.mark.parametrize(
    ("metadata", "line", "name", "device"),
    [
        ("CPU\t7502\nGPU 0\tCard A\nGPU 1\tCard A\n", "", "Card A", "cuda:0"),
        ("GPU 0\tCard A\nGPU 1\tCard B\n", "name: Card B major: 8", "Card B", "cuda:0"),
        ("card0\tRadeon A\n", "", "Radeon A", "rocm:0"),
        ("", "opened dynamic library librocblas.so", "Card XLA", "rocm:0"),
    ],
)
def test_the_card_is_the_one_in_the_metadata(tmp_path, metadata, line, name, device):
    path = tmp_path / "7502-Card_XLA.logs" / LOG.format(1)
    tensorflow_log(path)
    before, _ = imported(tmp_path)
    path.write_text(f"{line}\n{path.read_text()}")
    (path.parent / "metadata").write_text(metadata)
    job, (result,) = imported(tmp_path)
    assert (result["device_name"], result["device"]) == (name, device)
    assert (job["machine"]["devices"], job["uuid"]) == ({device: name}, before["uuid"])


def test_our_own_logs_are_not_taken_for_tensorflows(tmp_path):
    job = job_of(cnn(3.25, device="cpu", steps=5, warmup=1), machine=I9)
    write_lambda_report([job], tmp_path)
    _, (result,) = imported(tmp_path / "i9-9900K-CPU.logs")
    assert (result["params"]["framework"], result["device"]) == ("PyTorch", "cpu")
    assert compare_jobs([job, imported(tmp_path)])[0]["ratio"] == 1


@pytest.mark.slow
def test_import_labels_the_logs_and_knows_a_copy(accelmon, tmp_path):
    folder = tmp_path / "i9-9900K-TITAN_RTX.logs"
    tensorflow_log(folder / LOG.format(1))
    (folder / "notes.log").touch()
    assert "notes.log" in accelmon("import", folder).stderr
    copy = shutil.copytree(folder, tmp_path / "copy" / folder.name, copy_function=shutil.copy)
    assert "Nothing new" in accelmon("import", copy).stdout
    assert "warmup=10 TensorFlow" in accelmon("results").stdout


def test_nothing_to_read_or_write_is_an_error(accelmon, tmp_path):
    assert "holds no logs" in accelmon("import", tmp_path, status=1).stderr
    stored(case())
    assert (
        "no `cnn` results" in accelmon("report", "--format", "lambda", "-o", tmp_path / "x", status=1).stderr
    )
    assert not (tmp_path / "x").exists()
