"""NCCL, through gloo on the host. Unlike NCCL, it makes the host wait when all goes well.

ACCELMON_RIG_NCCL names a fault: `small-shm` raises; `broken-p2p` queues a kernel that never ends, unless
NCCL_P2P_DISABLE is 1; and `broken-link` is an error that only torch's watchdog hears of.
"""

import os

import torch
from torch._C._distributed_c10d import Work, _create_work_from_future

from . import contents
from .context import context_of
from .kernels import mapped, tensors_in

OPERATORS = (
    "allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_", "allgather_", "_allgather_base_",
    "gather_", "scatter_", "barrier",
)  # fmt: skip


_SMALL_SHM = """NCCL error in: NCCLUtils.cpp:94, unhandled system error (run with NCCL_DEBUG=INFO for details)
ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.
Last error:
Error while creating shared memory segment /dev/shm/nccl-pZafXL (size 7340384)"""
_YEAR_S = 3e7


def offer_nccl():
    distributed = torch.distributed
    is_available, join = distributed.is_backend_available, distributed.init_process_group
    distributed.is_backend_available = lambda backend: backend == "nccl" or is_available(backend)
    distributed.init_process_group = lambda backend=None, *arguments, **options: join(
        "gloo" if backend == "nccl" else backend, *arguments, **options
    )


def _gets_through(context):
    fault = os.environ.get("ACCELMON_RIG_NCCL")
    if fault == "small-shm":
        raise torch.distributed.DistBackendError(_SMALL_SHM)
    if fault == "broken-p2p" and os.environ.get("NCCL_P2P_DISABLE") != "1":
        with context.launch() as kernel:
            kernel.seconds = _YEAR_S
        return False
    # Only when told to clean up alone does the watchdog end the kernel and spare the process.
    if fault == "broken-link" and os.environ.get("TORCH_NCCL_ASYNC_ERROR_HANDLING") != "2":
        os.abort()
    return fault != "broken-link"


def exchange(op, *arguments):
    tensors = [each for each in tensors_in(arguments) if each.is_cuda]
    context, gives_tensors = context_of(tensors[0].device.index), len(op._schema.returns) > 1
    if _gets_through(context):
        context.wait()
        result = op(*mapped(lambda each: contents.read(each) if each.is_cuda else each, arguments))
        Work.unbox(result[1] if gives_tensors else result).wait()
        for tensor in tensors:
            contents.written(tensor)
    done = torch.futures.Future()
    done.set_result(tensors_in(arguments[:1]))
    work = _create_work_from_future(done).boxed()
    return (arguments[0], work) if gives_tensors else work
