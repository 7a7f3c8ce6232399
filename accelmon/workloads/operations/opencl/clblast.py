"""Matmul by CLBlast, through its C interface, so that no compiler is needed to use it."""

import ctypes
from ctypes import c_int, c_size_t, c_void_p
from ctypes.util import find_library
from typing import Any

from accelmon.workloads.bench import Call, CaseFailed, Unsupported
from accelmon.workloads.operations.base import Multiplier, Operations

_ROW_MAJOR, _NOT_TRANSPOSED = c_int(101), c_int(111)
_SCALARS: dict[str, tuple[str, Any]] = {"fp32": ("S", ctypes.c_float), "fp64": ("D", ctypes.c_double)}


def multiplier_of(ops: Operations) -> Multiplier:
    path = find_library("clblast")
    if path is None:
        raise Unsupported("kernel=library needs CLBlast. Install your system's (libclblast1 on Debian).")
    if ops.precision not in _SCALARS:
        raise Unsupported(f"kernel=library multiplies in {' and '.join(_SCALARS)} only.")
    library = ctypes.CDLL(path)
    letter, scalar = _SCALARS[ops.precision]
    queue = ctypes.pointer(c_void_p(ops.handle.int_ptr))

    def multiplier(a: Any, b: Any, c: Any, n: int, batch: int) -> Call:
        def matrix(buffer: Any) -> list[Any]:
            stride = [c_size_t(n * n)] if batch > 1 else []
            return [c_void_p(buffer.int_ptr), c_size_t(0), c_size_t(n), *stride]

        gemm = library[f"CLBlast{letter}gemm{'StridedBatched' if batch > 1 else ''}"]
        arguments: list[Any] = [_ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED, *[c_size_t(n)] * 3]
        arguments += [scalar(1), *matrix(a), *matrix(b), scalar(0), *matrix(c)]
        arguments += [*([c_size_t(batch)] if batch > 1 else []), queue, None]

        def call(_kept_alive: object = (a, b, c)) -> None:
            if status := gemm(*arguments):
                raise CaseFailed(f"CLBlast failed with status {status}; clblast_c.h lists the meanings.")

        return call

    return multiplier
