"""fft: the Fourier transform of real values."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from accelmon.workloads.bench import Bench, Check, Measurement, Trial, Unsupported
from accelmon.workloads.kernels.parameters import GROUP, PRECISION
from accelmon.workloads.spec import Parameter, Preset, Workload

if TYPE_CHECKING:
    from accelmon.workloads.kernels.arrays import Arrays

WORKLOAD = Workload(
    id="fft",
    summary="The Fourier transform of n real values",
    run=f"{__name__}:run",
    group=GROUP,
    parameters=(
        Parameter("n", "real values", 2**22, "int", maximum=2**36),
        PRECISION,
        Parameter("kernel", "OpenCL kernel", "tuned", choices=("tuned", "library"), backends=("opencl",)),
    ),
    presets={"quick": Preset(accelerator_grids=[{"n": [2**24]}]), "full": Preset([{"n": [2**25]}])},
)

_LONGEST_FP16 = 2**28  # the spectrum's peak is about 2.6 sqrt(n), and fp16 ends at 65,504
_NUMPY_NORM: Final = "ortho"  # unscaled, NumPy works on fp32 values in fp64, and at half the speed

# The call, and what gives the flat array that holds its last n // 2 + 1 (real, imaginary) pairs.
Transform = tuple[Callable[[], object], Callable[[], Any]]


def _is_awkward(n: int) -> bool:
    """Libraries do a length with a large prime factor as a convolution, in many times the memory."""
    for prime in (2, 3, 5, 7):
        while n % prime == 0:
            n //= prime
    return n > 1


def _refuse_what_cannot_run(bench: Bench, n: int) -> None:
    precision = bench.params["precision"]
    half_on_cuda = precision == "fp16" and bench.device["id"].startswith("cuda")
    if precision not in ("fp32", "fp64") and not half_on_cuda:
        raise Unsupported(f"{bench.device['id']} has no FFT in {precision}. Use fp32.")
    if n == 1:
        raise Unsupported(
            "One value is its own transform, so there is no work to time. The nearest size is n=2."
        )
    if half_on_cuda and n > _LONGEST_FP16:
        raise Unsupported(f"In fp16 the spectrum would overflow. The largest size is n={_LONGEST_FP16}.")
    ours = bench.device["backend"] == "opencl" and bench.params["kernel"] == "tuned"
    if (ours or half_on_cuda) and n & (n - 1):
        below = 1 << (n.bit_length() - 1)
        nearest = below if n - below < 2 * below - n else 2 * below
        raise Unsupported(f"This FFT takes only powers of two. The nearest size is n={nearest}.")


def _transform(bench: Bench, arrays: "Arrays", values: Any, n: int) -> Transform:
    if bench.device["backend"] == "opencl":
        from accelmon.workloads.kernels.opencl import fft

        bench.progress(0, "compiling")
        return (fft.vkfft if bench.params["kernel"] == "library" else fft.stockham)(arrays, values, n)
    spectrum: Any = None
    if bench.device["backend"] == "torch":
        import torch

        def by_torch() -> None:
            nonlocal spectrum
            spectrum = torch.fft.rfft(values)  # given `out`, it would add a copy

        return by_torch, lambda: torch.view_as_real(spectrum).view(-1)

    import numpy as np

    if arrays.precision == "fp32" and np.fft.rfft(values[:2]).dtype != np.complex64:
        raise Unsupported("NumPy before 2.0 does every FFT in fp64. Use precision=fp64, or upgrade NumPy.")

    def by_numpy() -> None:
        nonlocal spectrum
        spectrum = np.fft.rfft(values, norm=_NUMPY_NORM)

    return by_numpy, lambda: spectrum.view(arrays.host_type)


def run(bench: Bench) -> Measurement:
    import numpy as np

    from accelmon.workloads.kernels.arrays import arrays_for, chunks
    from accelmon.workloads.kernels.checking import relative_error, verdict

    n, arrays = int(bench.params["n"]), arrays_for(bench)
    _refuse_what_cannot_run(bench, n)
    scratch = 5 if _is_awkward(n) else 1
    bench.need(6 * scratch * n * arrays.itemsize, host_bytes=32 * scratch * n)
    # Not the repeating operand of the other workloads, whose spectrum would be a few spikes.
    given = arrays.rounded(np.random.default_rng(1).uniform(-1, 1, n))
    values = arrays.empty(n)
    arrays.write(values, 0, given)
    call, output = _transform(bench, arrays, values, n)

    def check() -> Check:
        norm: Any = _NUMPY_NORM if bench.device["backend"] == "numpy" else None
        right = np.fft.rfft(given.astype(np.float64), norm=norm).view(np.float64)
        pairs = (
            (arrays.read(output(), at, count), right[at : at + count]) for at, count in chunks(len(right))
        )
        return verdict(relative_error(pairs), arrays.precision)

    measurement = bench.time(
        Trial(call, 2.5 * n * math.log2(n), "FLOP/s", check, lambda: arrays.poison(output()))
    )
    measurement.details["convention"] = "2.5 n log2(n) FLOP"
    return measurement
