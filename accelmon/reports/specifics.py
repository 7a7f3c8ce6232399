"""What particular workloads end with: batched-dot's grid, burn's sag, training's epochs and loss."""

from collections.abc import Callable, Iterator

from accelmon.common.text import counted
from accelmon.common.units import UNKNOWN, format_number, format_quantity, format_seconds, significant
from accelmon.metering.records import Result
from accelmon.reports.blocks import Block, Cell, Column, Note, Table
from accelmon.reports.cases import (
    case_key,
    common_params,
    detail,
    grouped,
    median_of,
    median_seconds,
    params_as_run,
    rated,
    without,
)
from accelmon.reports.cells import describe_case, describe_params
from accelmon.reports.observed import observed_summary
from accelmon.reports.speedups import format_ratio


def specifics(results: list[Result]) -> Iterator[Block]:
    """Of one workload's results."""
    return _BY_WORKLOAD.get(results[0]["workload"], _training)(results)


def _dot_grids(results: list[Result]) -> Iterator[Block]:
    for (device, rest), group in grouped(results, lambda result: (result["device"], _rest(result))).items():
        methods = list(grouped(group, _method))
        columns = [Column("[batch, length]"), *(Column(f"{method}  ", right=True) for method in methods)]
        table = Table(f"batched-dot {rest}".strip() + f" on {device}: time a call, * the best", columns)
        for threads, block in grouped(group, lambda result: result["params"].get("threads")).items():
            if isinstance(threads, int) and threads:
                table.rows.append(Note(counted(threads, "thread"), "dim"))
            for shape, row in grouped(block, _shape).items():
                table.rows.append([Cell(shape), *_marked(grouped(row, _method), methods)])
        yield table


def _method(result: Result) -> str:
    return str(result["params"].get("method", UNKNOWN))


def _shape(result: Result) -> str:
    return f"[{result['params'].get('batch')}, {result['params'].get('length')}]"


def _rest(result: Result) -> str:
    return describe_params(without(result["params"], ("batch", "length", "method", "threads")))


def _marked(by_method: dict[str, list[Result]], methods: list[str]) -> Iterator[Cell]:
    times = {method: median_seconds(repeats) for method, repeats in by_method.items()}
    known = [seconds for seconds in times.values() if seconds is not None]
    for method in methods:
        seconds = times.get(method)
        if seconds is None:
            yield Cell(f"{by_method[method][0]['status'] if method in by_method else UNKNOWN}  ", "dim")
        elif len(known) > 1 and seconds == min(known):
            yield Cell(f"{format_seconds(seconds)} *", "good")
        else:
            yield Cell(f"{format_seconds(seconds)}  ")


def _sag(results: list[Result]) -> Iterator[Block]:
    for result in rated(results):
        first, last = detail(result, "first_tenth_rate"), detail(result, "last_tenth_rate")
        if first and last and result["rate"]:
            unit, sagged = result["rate"]["unit"], result["details"].get("sagged")
            yield Note(
                f"{describe_case('burn', result['params'])} on {result['device']}: the rate "
                f"{'sagged' if sagged else 'did not sag'}, "
                f"from {format_quantity(first, unit)} in the first tenth "
                f"to {format_quantity(last, unit)} in the last ({last / first - 1:+.1%}).",
                "warn" if sagged else "plain",
            )


def _difference(results: list[Result]) -> Iterator[Block]:
    known = [value for result in results if (value := detail(result, "max_difference")) is not None]
    if known:
        yield Note(f"vector-add: the largest difference from the CPU's sum was {max(known):.3g}.")


def _training(results: list[Result]) -> Iterator[Block]:
    shown = rated(result for result in results if detail(result, "loss") is not None)
    if not shown:
        return
    titles = ("first epoch", "an epoch", "loss", "accuracy", "scaling")
    columns = [Column("case", wrap_at=12)]
    columns += [Column(title, right=True, spare=len(titles) - place) for place, title in enumerate(titles)]
    common = common_params([params_as_run(result) for result in shown])
    table = Table(f"Training {describe_case(shown[0]['workload'], common)}", columns)
    for repeats in grouped(shown, case_key).values():
        case = describe_case(repeats[0]["device"], without(params_as_run(repeats[0]), common))
        table.rows.append([Cell(case), *map(Cell, _training_figures(repeats))])
    yield table
    if any(result["details"].get("epoch_estimated") for result in shown):
        yield Note("~ Estimated: fewer steps were run than an epoch has.", "dim")
    if any(result["details"].get("synthetic") for result in shown):
        yield Note("The data is synthetic: loss and accuracy say nothing of real data.", "dim")
    if any(detail(result, "scaling") for result in shown):
        yield Note("Scaling is the total rate over that of one of the devices alone.", "dim")


def _training_figures(repeats: list[Result]) -> list[str]:
    def typical(name: str) -> float | None:
        return median_of(repeats, lambda result: detail(result, name))

    mark = "~" if repeats[0]["details"].get("epoch_estimated") else ""
    epochs = [typical("first_epoch_s"), typical("epoch_s")]
    loss, accuracy = typical("loss"), typical("validation_accuracy")
    return [
        *(UNKNOWN if seconds is None else mark + format_seconds(seconds) for seconds in epochs),
        UNKNOWN if loss is None else significant(loss),
        format_number(None if accuracy is None else 100 * accuracy, "%", 1),
        format_ratio(typical("scaling")),
    ]


def _observed(results: list[Result]) -> Iterator[Block]:
    for result in results:
        yield from observed_summary(result)


_BY_WORKLOAD: dict[str, Callable[[list[Result]], Iterator[Block]]] = {
    "batched-dot": _dot_grids,
    "burn": _sag,
    "exec": _observed,
    "vector-add": _difference,
}
