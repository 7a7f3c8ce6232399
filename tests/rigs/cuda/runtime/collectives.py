"""torch.distributed for a card's tensors, through gloo on the host. Unlike NCCL, it makes the host wait."""

import torch
from torch._C._distributed_c10d import Work, _create_work_from_future

from . import contents
from .context import context_of
from .kernels import mapped, tensors_in

OPERATORS = (
    "allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_", "allgather_", "_allgather_base_",
    "gather_", "scatter_", "barrier",
)  # fmt: skip


def exchange(op, *arguments):
    tensors = [each for each in tensors_in(arguments) if each.is_cuda]
    context_of(tensors[0].device.index).wait()
    result = op(*mapped(lambda each: contents.read(each) if each.is_cuda else each, arguments))
    gives_tensors = isinstance(result, tuple)
    Work.unbox(result[1] if gives_tensors else result).wait()
    for tensor in tensors:
        contents.written(tensor)
    done = torch.futures.Future()
    done.set_result(tensors_in(arguments[:1]))
    work = _create_work_from_future(done).boxed()
    return (arguments[0], work) if gives_tensors else work
