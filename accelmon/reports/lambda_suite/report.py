"""The logs folder and the Markdown summary of Lambda's suite, from `cnn` results."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from accelmon import __version__
from accelmon.common.errors import AccelmonError
from accelmon.common.processes import module_command
from accelmon.common.text import printable
from accelmon.common.units import UNKNOWN, significant
from accelmon.jobs.records import Job
from accelmon.metering.records import Result
from accelmon.reports.cases import JobResults, detail, flags_of, rated
from accelmon.reports.documents.markdown import escape
from accelmon.reports.exchange.files import cannot_write, write_output
from accelmon.reports.lambda_suite.configs import Config, Run, configs
from accelmon.reports.lambda_suite.logs import OUR_MARK
from accelmon.workloads.training.cnn import BATCHES

Facts = dict[str, float]

_FACTS = ("input_size", "parameter_bytes", "feature_bytes", "multiply_adds")
_COUNTING_TIMEOUT_S = 120


def lambda_summaries(jobs: list[JobResults]) -> dict[str, str]:
    """By file name: as in the suite, there is one for each number of GPUs."""
    columns = configs(jobs)
    if not columns:
        raise AccelmonError(
            "There are no `cnn` results to report. `accelmon run cnn --preset full` makes them."
        )
    head = ["SUMMARY", "===", *_models_table([result for _, results in jobs for result in results])]
    runs = [run for config in columns for run in config.results]
    summaries = {}
    for gpus in sorted({run.gpus for run in runs}):
        lines = list(head)
        setups = {run.setup for run in runs if run.gpus == gpus}
        for setup in sorted(setups, key=_suite_order):
            lines += _setup_table(setup, columns)
        summaries[f"summary_gpu{gpus}.md"] = "\n".join([*lines, *_footnotes(jobs)]) + "\n"
    return summaries


def _suite_order(setup: str) -> tuple[object, ...]:
    _, mode, precision, *_ = setup.split("-")
    return precision != "fp32", precision != "fp16", precision, mode != "replicated", setup


def write_lambda_report(jobs: list[JobResults], folder: Path) -> list[Path]:
    """Returns the summaries and the logs folders. Imported logs are in the summary, and not written again."""
    summaries = {folder / name: text for name, text in lambda_summaries(jobs).items()}
    ours = {folder / f"{config.name}.logs": config for config in configs(jobs) if not config.framework}
    try:
        stale = [path for place, config in ours.items() for path in _earlier_logs(place, config)]
        for place in [folder, *ours]:
            place.mkdir(parents=True, exist_ok=True)
        for path in stale:
            path.unlink()
    except OSError as error:
        raise cannot_write(folder, error) from error
    for place, config in ours.items():
        for name, text in _logs(config):
            write_output(place / name, [text])
    for path, text in summaries.items():
        write_output(path, [text])
    return [*ours, *summaries]


def _earlier_logs(place: Path, config: Config) -> Iterator[Path]:
    """Left there, they would pass for more repeats."""
    for run in config.results:
        for path in place.glob(f"{run.stem}-*.log"):
            with path.open(encoding="utf-8", errors="replace") as log:
                if log.read(len(OUR_MARK)) != OUR_MARK:
                    raise AccelmonError(f"{path} is not accelmon's, and would be lost. Choose another -o.")
            yield path


def _logs(config: Config) -> Iterator[tuple[str, str]]:
    """Numbered with no gaps, because the suite's own script counts a missing log as zero."""
    for run, kept in config.results.items():
        measured = [(job, result) for job, result in kept if rated([result])]
        for repeat, (job, result) in enumerate(measured, 1):
            yield f"{run.stem}-{repeat}.log", _log(run, job, result)


def _log(run: Run, job: Job, result: Result) -> str:
    facts = {
        "PyTorch": job["machine"]["versions"].get("torch"),
        "Model": run.model,
        "Batch size": f"{run.batch} per device",
        "Num batches": result["params"].get("steps"),
        "Warm-up": result["params"].get("warmup"),
        "Run on": result["device"],
        "Flags": " ".join(result["flags"]),
    }
    lines = [printable(f"{name + ':':<13}{value}") for name, value in facts.items() if value]
    return "\n".join([OUR_MARK + __version__, *lines, f"total images/sec: {_mean([result])}", ""])


def _mean(results: list[Result]) -> str:
    mean = fmean(result["rate"]["value"] for result in results if result["rate"])
    return f"{mean:.2f}" if mean >= 0.1 else f"{mean:.6f}"


def _setup_table(setup: str, columns: list[Config]) -> list[str]:
    lines = ["", "", f"**{setup}**", ""]
    lines.append("Config |" + "".join(f" {escape(config.title)} |" for config in columns))
    lines.append(":------:|" * (len(columns) + 1))
    present = [run.model for config in columns for run in config.results if run.setup == setup]
    for model in dict.fromkeys([*BATCHES, *present]):
        lines.append(f"{model} |" + "".join(f"{_cell(config, setup, model)} |" for config in columns))
    return lines


def _cell(config: Config, setup: str, model: str) -> str:
    means = []
    for run, kept in config.results.items():
        if (run.setup, run.model) == (setup, model):
            good = rated(result for _, result in kept)
            remarks = [] if run.batch == str(BATCHES.get(model)) else [f"batch {run.batch}"]
            if 0 < len(good) < config.planned[run]:
                remarks.append(f"{len(good)} of {config.planned[run]} repeats")
            remarks += flags_of(good)
            figure = _mean(good) if good else kept[0][1]["status"]
            means.append(figure + (f" ({escape(', '.join(remarks))})" if remarks else ""))
    return "; ".join(means) or UNKNOWN


def _footnotes(jobs: list[JobResults]) -> Iterator[str]:
    yield ""
    yield "Images/s: the mean of the repeats that have a result. A column with no label is PyTorch's."
    for job, results in jobs:
        if job["finished"] < job["cases"] and any(result["workload"] == "cnn" for result in results):
            yield f"Job {job['id']} is {job['status']}: {job['finished']} of {job['cases']} cases finished."


def _models_table(results: list[Result]) -> list[str]:
    facts: dict[str, Facts] = {}
    for result in results:
        known = {name: value for name in _FACTS if (value := detail(result, name))}
        if result["workload"] == "cnn" and len(known) == len(_FACTS):
            facts[str(result["params"].get("model"))] = known
    if not facts.keys() >= BATCHES.keys():
        facts = _count_models() | facts
    lines = ["| model | input size | param mem | feat. mem | flops |", "|---|---|---|---|---|"]
    lines += [f"| {model} | {' | '.join(_fact_cells(facts.get(model)))} |" for model in BATCHES]
    lines += [
        "",
        "Counted from accelmon's models, in fp32 and for one image. Feature memory is what a forward pass "
        "keeps for the backward pass; flops are its multiply-adds.",
    ]
    if not facts.keys() >= BATCHES.keys():
        lines.append("A model that was not run can be counted only where torch is installed.")
    return lines


def _fact_cells(facts: Facts | None) -> list[str]:
    if facts is None:
        return [UNKNOWN] * len(_FACTS)
    side, weights, features, work = (facts[name] for name in _FACTS)
    memory = [f"{size / 2**20:.0f} MiB" for size in (weights, features)]
    return [f"{side:.0f} x {side:.0f}", *memory, f"{significant(work / 1e9)} GMAC"]


def _count_models() -> dict[str, Facts]:
    """In another process, since this one never imports torch."""
    command = module_command("accelmon.workloads.training.models.facts")
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=_COUNTING_TIMEOUT_S)
        facts: dict[str, Facts] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
    return facts
