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
from accelmon.telemetry.formats.times import parse_time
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
_CARD = re.compile(r"^(?:GPU |card)\d+[\t,](.*\S)", re.MULTILINE)  # in the file `metadata`
_AMD_CARD = re.compile(r"(?i)radeon|instinct|\bAMD\b|\bvega\b")
_ROCM = re.compile(r"librocblas|libMIOpen|libhip_hcc|libamdhip|ROCm AMD")
_STEP_TIME = re.compile(r"^\d+\s+images/sec: .*\s(1\d{9})\s*$", re.MULTILINE)
_LINE_TIME = re.compile(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+): [IWEF] ", re.MULTILINE)
_READ_AT_EACH_END = 2**20
_SUITE_STEPS, _SUITE_WARMUP = 100, 10


def read_logs(folder: Path) -> tuple[list[tuple[Job, list[Kept]]], list[Path]]:
    """A job for the folder, or for each `.logs` folder in it, and the logs whose names made no sense."""
    jobs, skipped = [], []
    for place in [folder, *sorted(path for path in folder.glob("*.logs") if path.is_dir())]:
        config = place.resolve().name.removesuffix(".logs")
        cpu, gpu = parts.groups() if (parts := _CONFIG.fullmatch(config)) else (None, config)
        cards = _listed_cards(place) or [gpu.replace("_", " ")]
        logs = []
        for path in sorted([*place.glob("*.log"), *place.glob("*/*/throughput/*")]):
            name = path.relative_to(place).as_posix()
            found = next(filter(None, (layout.fullmatch(name) for layout in _LAYOUTS)), None)
            if found and path.is_file():
                logs.append(_read_log(path, found, cards))
            else:
                skipped.append(path)
        if logs:
            jobs.append(_job(config, cpu, logs))
    if not jobs:
        raise AccelmonError(
            f"{folder} holds no logs of Lambda's suite, such as resnet50-syn-replicated-fp32-1gpus-64-1.log. "
            "Name a <CPU>-<GPU>.logs folder, or an export file."
        )
    return jobs, skipped


def _listed_cards(folder: Path) -> list[str]:
    """The models in the machine. A folder's name has its owner's remarks too, such as `_XLA_TF2_3`."""
    path = folder / "metadata"
    return list(dict.fromkeys(_CARD.findall(_ends(path)))) if path.is_file() else []


def _job(config: str, cpu: str | None, logs: list[dict[str, Any]]) -> tuple[Job, list[Kept]]:
    logs.sort(key=lambda log: (log["device"], json.dumps(log["params"]), log["repeat"]))
    versions = {log["params"]["framework"]: log["details"]["framework_version"] for log in logs}
    job = new_job("imported", f"Lambda's suite, {' and '.join(versions)}", len(logs))
    # From what was measured, and not from dates or paths, so that a copy of the folder is the same job.
    # Release 0.1.0 called every card cuda:N, and what it imported must still be known.
    measured = [
        [log["device"].replace("rocm:", "cuda:"), log["params"], log["repeat"], log["rate"]] for log in logs
    ]
    job["uuid"] = str(uuid.uuid5(_NAMESPACE, json.dumps([config, measured])))
    job["host"], job["status"], job["created"] = config, "done", min(log["started"] for log in logs)
    job["machine"]["cpu"] = cpu and cpu.replace("_", " ")
    job["machine"]["versions"] = {name.lower(): version for name, version in versions.items() if version}
    results: list[Result] = [new_result(job, case, **log) for case, log in enumerate(logs)]
    job["machine"]["devices"] = {
        part: result["device_name"] or "" for result in results for part in ranks_of(result["device"])
    }
    return job, [(result, Evidence(timings=[], trace=None)) for result in results]


def _read_log(path: Path, name: re.Match[str], cards: list[str]) -> dict[str, Any]:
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
    times = _times(text) or [max(0.0, path.stat().st_mtime)]
    card = " + ".join([card for card in cards if card in text] or cards)
    kind = "rocm" if _ROCM.search(text) or _AMD_CARD.search(card) else "cuda"
    return {
        "workload": "cnn",
        "device": _last(r"^Run on: +(\S{1,2000})", text) or _cards(kind, int(name["gpus"])),
        "device_name": card,
        "params": params | {"framework": framework},
        "repeat": int(name["repeat"]),
        "started": min(times),
        "ended": max(times),
        "status": status,
        "message": message,
        "rate": {"value": rate, "unit": "images/s"} if rate else None,
        "details": {"ranks": int(name["gpus"]), "framework_version": _last(rf"^{framework}: +(\S+)", text)},
    }


def _times(text: str) -> list[float]:
    """The suite stamps each step in seconds since 1970. TensorFlow's own lines have no zone."""
    stamps = _STEP_TIME.findall(text) or _LINE_TIME.findall(text)
    return [time for stamp in stamps if (time := parse_time(stamp))]


def _cards(kind: str, count: int) -> str:
    return "+".join(f"{kind}:{index}" for index in range(count))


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
