"""Reading the logs folders of Lambda's TensorFlow benchmark, in both layouts that it has had.

<CPU>-<GPU>.logs/resnet50-syn-replicated-fp32-1gpus-64-1.log
<CPU>-<GPU>.logs/syn-replicated-fp32-1gpus/resnet50-64/throughput/1
"""

import json
import re
import uuid
from pathlib import Path
from typing import Any

from accelmon.common.errors import AccelmonError
from accelmon.jobs.records import Job, new_job, new_result
from accelmon.metering.records import Evidence, Kept, Result, ranks_of
from accelmon.workloads.spec import Params

OUR_MARK = "accelmon "  # starts each log that `report --format lambda` writes

_SETUP = (
    r"(?P<data>syn|real)-(?P<mode>[a-z_]+)-(?P<precision>(?:fp|tf|bf)\d\d)(?P<before>(?:-[a-z_]+)*)"
    r"-(?P<gpus>[1-9]\d{0,2})gpus(?P<after>(?:-[a-z_]+)*)"
)
_MODEL, _BATCH, _REPEAT = r"(?P<model>\w+)", r"(?P<batch>[1-9]\d{0,8})", r"(?P<repeat>[1-9]\d{0,5})"
_LAYOUTS = (
    re.compile(rf"{_MODEL}-{_SETUP}-{_BATCH}-{_REPEAT}\.log"),
    re.compile(rf"{_SETUP}/{_MODEL}-{_BATCH}/throughput/{_REPEAT}"),
)
_CONFIG = re.compile(r"((?:[iEW]\d?-)?[^-]+)-(.+)")  # i9-9900K-TITAN_RTX, 7502-A100-PCIE-40GB
_NAMESPACE = uuid.UUID("0f0d7c0e-6a53-4b0c-9a57-5c1d3e0b7a41")
_READ_AT_EACH_END = 2**20
_SUITE_STEPS, _SUITE_WARMUP = 100, 10


def read_logs(folder: Path) -> tuple[list[tuple[Job, list[Kept]]], list[Path]]:
    """A job for the folder, or for each `.logs` folder in it, and the logs whose names made no sense."""
    jobs, skipped = [], []
    for place in [folder, *sorted(path for path in folder.glob("*.logs") if path.is_dir())]:
        logs = []
        for path in sorted([*place.glob("*.log"), *place.glob("*/*/throughput/*")]):
            name = path.relative_to(place).as_posix()
            found = next(filter(None, (layout.fullmatch(name) for layout in _LAYOUTS)), None)
            if found and path.is_file():
                logs.append(_read_log(path, found))
            else:
                skipped.append(path)
        if logs:
            jobs.append(_job(place.resolve().name.removesuffix(".logs"), logs))
    if not jobs:
        raise AccelmonError(
            f"{folder} holds no logs of Lambda's suite, such as resnet50-syn-replicated-fp32-1gpus-64-1.log. "
            "Name a <CPU>-<GPU>.logs folder, or an export file."
        )
    return jobs, skipped


def _job(config: str, logs: list[dict[str, Any]]) -> tuple[Job, list[Kept]]:
    cpu, gpu = found.groups() if (found := _CONFIG.fullmatch(config)) else (None, config)
    gpu = gpu.replace("_", " ")
    logs.sort(key=lambda log: (log["device"], json.dumps(log["params"]), log["repeat"]))
    versions = {log["params"]["framework"]: log["details"]["framework_version"] for log in logs}
    job = new_job("imported", f"Lambda's suite, {' and '.join(versions)}", len(logs))
    # From what was measured, and not from dates or paths, so that a copy of the folder is the same job.
    measured = [[log[key] for key in ("device", "params", "repeat", "rate")] for log in logs]
    job["uuid"] = str(uuid.uuid5(_NAMESPACE, json.dumps([config, measured])))
    job["host"], job["status"], job["created"] = config, "done", min(log["started"] for log in logs)
    job["machine"]["cpu"] = cpu and cpu.replace("_", " ")
    job["machine"]["versions"] = {name.lower(): version for name, version in versions.items() if version}
    results: list[Result] = [new_result(job, case, device_name=gpu, **log) for case, log in enumerate(logs)]
    job["machine"]["devices"] = {part: gpu for result in results for part in ranks_of(result["device"])}
    return job, [(result, Evidence(timings=[], trace=None)) for result in results]


def _read_log(path: Path, name: re.Match[str]) -> dict[str, Any]:
    text = _ends(path)
    framework = "PyTorch" if text.startswith(OUR_MARK) else "TensorFlow"
    params: Params = {
        "model": name["model"],
        "precision": name["precision"],
        "mode": name["mode"].replace("_", "-"),
        "batch": int(name["batch"]),
        "steps": int(_last(r"^Num batches: +(\d{1,9})\b", text) or _SUITE_STEPS),
        "warmup": int(_last(r"^Warm-up: +(\d{1,9})\b", text) or _SUITE_WARMUP),
    }
    options = filter(None, (name["before"] + name["after"]).split("-"))
    params |= {option: True for option in options if option not in params}
    if name["data"] == "real":
        params["data"] = "real"
    rate = float(_last(r"^total images/sec: +(\d{1,12}(?:\.\d{1,12})?)\s", text + "\n") or 0)
    status, message = _outcome(text, rate)
    written = max(0.0, path.stat().st_mtime)
    return {
        "workload": "cnn",
        "device": _last(r"^Run on: +(\S{1,2000})", text) or _cards(int(name["gpus"])),
        "params": params | {"framework": framework},
        "repeat": int(name["repeat"]),
        "started": written,
        "ended": written,
        "status": status,
        "message": message,
        "rate": {"value": rate, "unit": "images/s"} if rate else None,
        "details": {"ranks": int(name["gpus"]), "framework_version": _last(rf"^{framework}: +(\S+)", text)},
    }


def _cards(count: int) -> str:
    return "+".join(f"cuda:{index}" for index in range(count))


def _outcome(text: str, rate: float) -> tuple[str, str | None]:
    if rate and re.search(r"^\d+\s+images/sec: .*\)\s+-?(nan|inf)\b", text, re.MULTILINE):
        return "ok", "The loss in this log is not finite, so the model was not learning while it was timed."
    if rate:
        return "ok", None
    if "ResourceExhaustedError" in text or "OOM when allocating" in text:
        return "out-of-memory", "The log says that TensorFlow ran out of memory."
    return "failed", "The log has no `total images/sec` line with a rate."


def _ends(path: Path) -> str:
    """The settings are near the start and the rate at the end; warnings in between can be endless."""
    with path.open("rb") as log:
        data = log.read(_READ_AT_EACH_END)
        log.seek(max(len(data), path.stat().st_size - _READ_AT_EACH_END))
        data += log.read(_READ_AT_EACH_END)
    return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig", "replace")


def _last(pattern: str, text: str) -> str | None:
    found: list[str] = re.findall(pattern, text, re.MULTILINE)
    return found[-1] if found else None
