"""Flat arrays on an OpenCL device."""

import numpy as np
import pyopencl as cl

from accelmon.common.units import format_bytes
from accelmon.workloads.bench import OutOfMemory
from accelmon.workloads.kernels.arrays import Arrays, Host
from accelmon.workloads.kernels.opencl import program

_PAGE = 4096


def allocate(queue: cl.CommandQueue, size: int, flags: int = 0) -> cl.Buffer:
    largest = queue.device.max_mem_alloc_size
    if size > largest:
        raise OutOfMemory(
            f"Needs one buffer of {format_bytes(size)} ({size:,} bytes), and the largest that this driver "
            f"gives is {format_bytes(largest)} ({largest:,} bytes). Choose a smaller size."
        )
    if flags or not program.is_cpu(queue):
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | flags, size)
    # NumPy asks for huge pages and CPU drivers do not, which costs them a TLB miss for each row of a matrix.
    memory = np.empty(size + _PAGE, np.uint8)
    aligned = memory[-memory.ctypes.data % _PAGE :][:size]
    return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=aligned)


class OpenclArrays(Arrays):
    def empty(self, count: int) -> cl.Buffer:
        return allocate(self.handle, count * self.itemsize)

    def write(self, data: cl.Buffer, start: int, values: Host) -> None:
        cl.enqueue_copy(self.handle, data, values, dst_offset=start * self.itemsize)

    def read(self, data: cl.Buffer, start: int, count: int) -> Host:
        values = np.empty(count, self.host_type)
        cl.enqueue_copy(self.handle, values, data, src_offset=start * self.itemsize)
        return values

    def poison(self, data: cl.Buffer) -> None:
        cl.enqueue_fill_buffer(self.handle, data, np.full(1, np.nan, self.host_type), 0, data.size).wait()
