"""Launches any of torch's operators on a card."""

import time
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import NamedTuple

import torch

from . import allocator, arithmetic, contents, repeats
from .context import context_of
from .hardware import kernel_seconds, spill_seconds

_on_card, _follow = torch.ops.rig.on_card.default, torch.ops.rig.follow.default
_INDEXING = ("index", "index_put_", "_index_put_impl_")
_ANSWERING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_RUNNING_MEANS = ("running_mean", "running_var")  # batch norm writes them, though its schema does not say so


class _Operator(NamedTuple):
    name: str
    parameters: list[str]
    written: list[str]
    tensors: list[str]  # those that torch hands us as numbers when they are, and will not take back so
    random: bool
    answers: bool  # the host needs something that it computes
    repeatable: bool


@cache
def _operator(op):
    schema, name = op._schema, op._schema.name.partition("::")[2]
    written = [each.name for each in schema.arguments if each.is_write or each.name in _RUNNING_MEANS]
    takes_numbers = torch._C._should_allow_numbers_as_tensors(name)
    tensors = [each.name for each in schema.arguments if str(each.type) == "Tensor" and not takes_numbers]
    random, answers = torch.Tag.nondeterministic_seeded in op.tags, not _ANSWERING.isdisjoint(op.tags)
    answers = answers and name not in _INDEXING
    gives_one = [str(each.type) for each in schema.returns] == ["Tensor"]
    repeatable = gives_one and written in ([], ["out"]) and not (random or answers)
    parameters = [each.name for each in schema.arguments]
    return _Operator(name, parameters, written, tensors, random, answers, repeatable)


def tensors_in(values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


def mapped(change, value):
    """With each tensor in it changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    return type(value)(mapped(change, each) for each in value) if isinstance(value, list | tuple) else value


def _device_of(operator, given):
    """Beside a card's tensors there may be only the host's single numbers, and its indices."""
    values = [value for name, value in given.items() if name != "indices" or operator.name not in _INDEXING]
    devices = list(dict.fromkeys(each.device for each in tensors_in(values) if each.is_cuda or each.dim()))
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{devices[0]} and {devices[1]}!"
        )
    device = given.get("device") or next(iter(devices), None)
    if device is None or device.type != "cuda":
        raise RuntimeError(
            "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
        )
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def _must_wait(operator, given):
    if operator.name not in _INDEXING:
        return operator.answers
    return any(index.dtype == torch.bool or not index.is_cuda for index in tensors_in(given["indices"]))


@contextmanager
def _own_generator(device):
    """The card's random numbers leave the host's sequence alone."""
    host, card = torch.default_generator, torch.cuda.default_generators[device.index]
    saved = host.get_state()
    host.set_state(card.get_state())
    try:
        yield
    finally:
        card.set_state(host.get_state())
        host.set_state(saved)


def _compute(op, operator, given, count, device, tf32):
    """`count` of the arguments in `given` are positional."""
    originals = {}

    def on_host(tensor):
        host = contents.read(tensor) if tensor.is_cuda else tensor
        originals[id(host)] = tensor
        return host

    def on_card(host):
        return originals[id(host)] if id(host) in originals else _on_card(host, device.index)

    hosts = {name: mapped(on_host, value) for name, value in given.items()}
    for name in operator.tensors:
        if isinstance(number := hosts[name], int | float | complex):
            hosts[name] = torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)
    if hosts.get("device"):
        hosts["device"] = torch.device("cpu")
    pairs = list(hosts.items())
    with _own_generator(device) if operator.random else nullcontext():
        arguments, options = [value for _, value in pairs[:count]], dict(pairs[count:])
        result = arithmetic.compute(op, operator.name, arguments, options, tf32)
    for host in tensors_in(hosts.get(name) for name in operator.written):
        if (tensor := originals[id(host)]).is_cuda:
            _follow(tensor, host)
            contents.written(tensor)
    return mapped(on_card, result)


def launch(op, *arguments, **options):
    operator = _operator(op)
    given = dict(zip(operator.parameters, arguments, strict=False)) | options
    device, tf32 = _device_of(operator, given), arithmetic.uses_tf32(operator.name, arguments)
    context = context_of(device.index)
    if waits := _must_wait(operator, given):
        context.hidden_wait()
    inputs, output = tensors_in(value for name, value in given.items() if name != "out"), options.get("out")
    with context.launch() as kernel:
        known = operator.repeatable and repeats.result_of(op, arguments, options, inputs, output, tf32)
        if known and known.values is not None:
            result = known.replay(output, device)
        else:
            started, shape = time.perf_counter(), None if output is None or not known else output.shape
            result = _compute(op, operator, given, len(arguments), device, tf32)
            if known and contents.fills_its_storage(result) and shape in (None, result.shape):
                known.computed(result, time.perf_counter() - started)
        outputs = tensors_in([result])
        kernel.seconds, kernel.memory_s = kernel_seconds(operator.name, arguments, inputs, outputs, tf32)
        kernel.seconds += spill_seconds(kernel.memory_s, allocator.spilled_share(device.index))
    if waits and operator.answers:
        context.wait()
    return result


def resize(op, tensor, *arguments, **options):
    """It launches nothing."""
    _follow(tensor, op(contents.read(tensor), *arguments, **options))
    contents.written(tensor)
    return tensor
