"""`cnn` results, sorted and named as Lambda's suite sorts and names them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from accelmon.jobs.records import Job
from accelmon.metering.records import Result, ranks_of
from accelmon.reports.cases import JobResults, detail, params_as_run


class Run(NamedTuple):
    """What the repeats of one log have in common."""

    model: str
    setup: str  # "syn-replicated-fp32-1gpus"
    gpus: int
    batch: str

    @property
    def stem(self) -> str:
        return f"{self.model}-{self.setup}-{self.batch}"


@dataclass
class Config:
    """A column of the summary, and a logs folder."""

    name: str  # "<CPU>-<GPU>"
    host: str
    framework: str | None  # of results that were imported from logs
    results: dict[Run, list[tuple[Job, Result]]] = field(default_factory=dict)
    planned: dict[Run, int] = field(default_factory=dict)  # repeats, including those that never ran

    @property
    def title(self) -> str:
        return f"{self.name} ({self.framework})" if self.framework else self.name


def configs(jobs: list[JobResults]) -> list[Config]:
    found: dict[tuple[str, str, str | None], Config] = {}
    for job, results in jobs:
        cnn = [result for result in results if result["workload"] == "cnn"]
        repeats = max((result["repeat"] for result in cnn), default=0)
        counted = set()
        for result in cnn:
            framework = str(result["params"]["framework"]) if "framework" in result["params"] else None
            key = (job["host"] if framework else _config_name(job, result), job["host"], framework)
            config, run = found.setdefault(key, Config(*key)), _run(result)
            config.results.setdefault(run, []).append((job, result))
            if (key, run) not in counted:
                counted.add((key, run))
                config.planned[run] = config.planned.get(run, 0) + repeats
    titles = [config.title.lower() for config in found.values()]
    for place, config in enumerate(found.values()):
        if titles[place] in titles[:place]:  # like hardware in another host
            config.name += f"-{_file_safe(config.host)}"
    return list(found.values())


def _run(result: Result) -> Run:
    params = params_as_run(result)
    gpus = int(min(max(detail(result, "ranks") or len(ranks_of(result["device"])), 1), 1e6))
    setup = [
        "real" if params.get("data") == "real" else "syn",
        str(params.get("mode")).replace("-", "_"),
        str(params.get("precision")),
        *(name for name, value in params.items() if value is True),
        f"{gpus}gpus",
    ]
    model, batch = (_file_safe(str(params.get(name))) for name in ("model", "batch"))
    return Run(model, "-".join(map(_file_safe, setup)), gpus, batch)


def _config_name(job: Job, result: Result) -> str:
    on_cpu = set(ranks_of(result["device"])) == {"cpu"}
    gpu = "CPU" if on_cpu else result["device_name"] or result["device"]
    return f"{_file_safe(short_cpu_name(job['machine']['cpu']))}-{_file_safe(gpu)}"


def short_cpu_name(name: str | None) -> str:
    """The model number, as the suite has it: `i9-9900K`, `7502`; else the whole name."""
    words = re.sub(r"\((R|TM)\)|@.*|\d+-Core|\d+th Gen", "", name or "unknown").split()
    numbers = (word for word in words if len(word) > 3 and any(map(str.isdigit, word)))
    return next(numbers, " ".join(word for word in words if word not in ("CPU", "Processor")))


def _file_safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:48] or "unknown"
