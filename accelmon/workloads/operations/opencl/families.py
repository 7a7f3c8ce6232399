"""The two families of tuned matmul kernel, and the shapes of each that are worth trying on a device."""

from typing import Any

import numpy as np
import pyopencl as cl

from accelmon.workloads.bench import Call
from accelmon.workloads.operations.base import Multiplier, Operations
from accelmon.workloads.operations.opencl import program

Shape = dict[str, int]  # the macros that a kernel is built with

_BLOCKS_A_CORE = 4  # so that a core that is held up leaves the others something to take
_TILES = ((16, 4, 16), (16, 8, 8), (16, 8, 16), (8, 8, 8), (8, 4, 16), (16, 2, 16), (4, 4, 4))


def _number_size(ops: Operations) -> int:
    return 8 if ops.precision == "fp64" else 4


def packed_shapes(ops: Operations) -> list[Shape]:
    device, size = ops.handle.device, _number_size(ops)
    width = min(max(device.native_vector_width_float * 4 // size, 2), 16)

    def shape(rows: int, vectors: int, depth: int, panels: int, fused: int = 0) -> Shape:
        while (depth + 1) * panels * vectors * width * size > device.local_mem_size:
            depth, panels = (depth // 2, panels) if depth > 8 * panels else (depth, panels // 2)
        sizes = {"ROWS": rows, "VECTORS": vectors, "WIDTH": width, "DEPTH": depth}
        return sizes | {"COLUMNS": panels * vectors * width, "FUSED": fused}

    # 6 by 2 vectors fills AVX2's 16 registers; 6 by 4 suits the 32 of AVX-512 and NEON.
    return [
        shape(6, 2, 256, 16),
        shape(6, 2, 256, 16, fused=1),
        shape(6, 2, 512, 8),
        shape(6, 2, 256, 8),
        shape(4, 2, 256, 16),
        shape(6, 4, 256, 4),
    ]


def tiled_shapes(ops: Operations) -> list[Shape]:
    device = ops.handle.device
    return [
        {"SIDE": side, "EACH": each, "DEPTH": depth}
        for side, each, depth in _TILES
        if side * side <= device.max_work_group_size
        and depth * (2 * side * each + 1) * _number_size(ops) <= device.local_mem_size
    ]


def shapes_for(ops: Operations) -> list[Shape]:
    """The likeliest to be best comes first."""
    return packed_shapes(ops) if program.is_cpu(ops.handle) else tiled_shapes(ops)


def multiplier_of(ops: Operations, shape: Shape) -> Multiplier:
    queue, file_name = ops.handle, "matmul_tiled.cl" if "SIDE" in shape else "matmul_packed.cl"
    kernel = cl.Kernel(program.ours(ops, file_name, **shape), "matmul")

    def packed(a: Any, b: Any, c: Any, n: int, batch: int) -> Call:
        # Each block packs B anew, so blocks are as tall as leaves enough of them for the cores.
        across = -(-n // shape["COLUMNS"])
        down = -(-_BLOCKS_A_CORE * queue.device.max_compute_units // (across * batch))
        height = -(-n // (down * shape["ROWS"])) * shape["ROWS"]
        items = (across, -(-n // height), batch)
        return program.launcher(queue, kernel, items, (1, 1, 1), np.int32(n), a, b, c, np.int32(height))

    def tiled(a: Any, b: Any, c: Any, n: int, batch: int) -> Call:
        side, group = -(-n // shape["EACH"]), (shape["SIDE"], shape["SIDE"], 1)
        return program.launcher(queue, kernel, (side, side, batch), group, np.int32(n), a, b, c)

    return tiled if "SIDE" in shape else packed
