"""Devices and kernels side by side, with the speed-up over the CPU."""

from collections.abc import Iterator

from accelmon.common.units import UNKNOWN, format_number, significant
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.reports.cases import (
    CPUS,
    common_params,
    flags_of,
    grouped,
    implementation_params,
    median_of,
    median_rate,
    without,
    work_key,
    work_params,
)
from accelmon.reports.cells import describe_case, describe_contender, describe_params, format_rate, mean_load
from accelmon.reports.uncertainty import MARGIN
from accelmon.runs.records import Result

Contenders = dict[str, list[Result]]  # "opencl:0 tuned" -> its repeats of one piece of work


def speedups(results: list[Result]) -> Iterator[Block]:
    """Of one workload's results. Nothing unless some piece of work was done in several ways."""
    works = [grouped(group, _contender) for group in grouped(results, work_key).values()]
    works = [work for work in works if len(work) > 1 and any(map(median_rate, work.values()))]
    if not works:
        return
    names = list(dict.fromkeys(name for work in works for name in work))
    measured = [name for name in names if any(median_rate(work.get(name, [])) for work in works)]
    baseline = next((name for name in CPUS if name in measured), measured[0])
    if len(works) > 1:
        yield _side_by_side(works, names, baseline)
    else:
        yield _bars(works[0], baseline)
        yield from _answers(works[0], baseline)


def format_ratio(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{significant(ratio)}×"


def _contender(result: Result) -> str:
    return describe_contender(result["device"], implementation_params(result))


def _sample(work: Contenders) -> Result:
    return next(iter(work.values()))[0]


def _ratio(work: Contenders, name: str, baseline: str) -> float | None:
    rate, base = median_rate(work.get(name, [])), median_rate(work.get(baseline, []))
    return rate["value"] / base["value"] if rate and base else None


def _rate_cell(repeats: list[Result]) -> Cell:
    rate = median_rate(repeats)
    if rate is None:
        return Cell(repeats[0]["status"] if repeats else UNKNOWN, "dim")
    return Cell(format_rate(rate), "warn" if flags_of(repeats) else "plain")


def _bars(work: Contenders, baseline: str) -> Table:
    columns = [
        Column("device", wrap_at=16),
        Column("name", spare=3, wrap_at=24),
        Column("rate", right=True),
        Column("", spare=2, wrap_at=10),
        Column(f"vs {baseline}", right=True),
        Column("load", right=True, spare=1),
    ]
    sample = _sample(work)
    table = Table(describe_case(sample["workload"], work_params(sample)), columns)
    ratios = {name: _ratio(work, name, baseline) for name in work}
    top = max(ratio or 0 for ratio in ratios.values())
    for name, repeats in work.items():
        ratio = ratios[name]
        table.rows.append(
            [
                Cell(name),
                Cell(repeats[0]["device_name"] or "", "dim"),
                _rate_cell(repeats),
                Cell(tone="good" if ratio == top else "plain", bar=ratio / top if ratio else None),
                Cell(format_ratio(ratio), "strong" if ratio == top else "plain"),
                Cell(format_number(median_of(repeats, mean_load), "%")),
            ]
        )
    return table


def _side_by_side(works: list[Contenders], names: list[str], baseline: str) -> Table:
    columns = [Column("case", wrap_at=20), *(Column(name, right=True) for name in names)]
    common = common_params([work_params(_sample(work)) for work in works])
    title = describe_case(_sample(works[0])["workload"], common)
    table = Table(f"{title}: rate, and speed-up over {baseline}", columns)
    for work in works:
        row = [Cell(describe_params(without(work_params(_sample(work)), common)))]
        for name in names:
            cell, ratio = _rate_cell(work.get(name, [])), _ratio(work, name, baseline)
            if ratio is not None and name != baseline:
                cell.text += f" {format_ratio(ratio):>7}"
            row.append(cell)
        table.rows.append(row)
    return table


def _answers(work: Contenders, baseline: str) -> Iterator[Note]:
    """Is the GPU really faster, and what did tuning buy?"""
    others = [name for name in work if name not in CPUS and _ratio(work, name, baseline)]
    if others and baseline in CPUS:
        best = max(others, key=lambda name: _ratio(work, name, baseline) or 0)
        yield from _answer(work, best, baseline, with_loads=True)
    for name in work:
        if name.endswith(" tuned"):
            yield from _answer(work, name, name.removesuffix("tuned") + "naive", with_loads=False)


def _answer(work: Contenders, name: str, other: str, with_loads: bool) -> Iterator[Note]:
    ratio = _ratio(work, name, other)
    if ratio is None:
        return
    if ratio > MARGIN:
        text = f"{name} is {format_ratio(ratio)} as fast as {other}"
    elif ratio < 1 / MARGIN:
        text = f"{name} is slower here: {other} is {format_ratio(1 / ratio)} as fast"
    else:
        text = f"{name} is about as fast as {other}"
    loads = {who: median_of(work[who], mean_load) for who in (name, other)}
    if with_loads and None not in loads.values():
        text += f" (load: {', '.join(f'{who} {load:.0f}%' for who, load in loads.items())})"
    flags = flags_of(work[name] + work[other])
    yield Note(text + (f"; flagged {', '.join(flags)}." if flags else "."), "strong")
