"""Runs a kernel on the CPU, with a card's arithmetic where the two differ."""

import torch

from .hardware import CONVOLUTIONS, PRODUCTS

_HALVES = (torch.float16, torch.bfloat16, torch.complex32)
# Cards add these up in fp32. CPUs lack them in half precision, or are very slow.
_WIDENED = {*PRODUCTS, *CONVOLUTIONS, "_fft_r2c", "_fft_c2r", "_fft_c2c"}
_SOFTMAXES = ("_softmax", "_log_softmax")


def uses_tf32(name, arguments):
    if name not in PRODUCTS and name not in CONVOLUTIONS:
        return False
    setting = torch.backends.cuda.matmul if name in PRODUCTS else torch.backends.cudnn.conv
    return arguments[0].dtype == torch.float32 and setting.fp32_precision == "tf32"


def _in_tf32(value):
    """Rounded to ten bits of fraction."""
    return ((value.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32).where(~value.isnan(), value)


def _widened(value):
    if not isinstance(value, torch.Tensor) or value.dtype not in _HALVES:
        return value
    return value.to(torch.complex64 if value.is_complex() else torch.float32)


def _in_fp32(op, arguments, options):
    half = arguments[0].dtype.to_real()
    if "out" in options:
        wide = torch.empty_like(options["out"], dtype=_widened(options["out"][..., :0]).dtype)
        return options["out"].copy_(op(*map(_widened, arguments), **options | {"out": wide}))

    def narrowed(value):
        return None if value is None else value.to(torch.complex32 if value.is_complex() else half)

    result = op(*map(_widened, arguments), **options)
    return tuple(map(narrowed, result)) if isinstance(result, tuple) else narrowed(result)


def compute(op, name, arguments, options, tf32):
    if tf32:
        first = PRODUCTS.get(name, 0)
        factors = range(first, first + (3 if name == "convolution_backward" else 2))
        arguments = [_in_tf32(each) if place in factors else each for place, each in enumerate(arguments)]
    if name in _WIDENED and arguments[0].dtype in _HALVES:
        return _in_fp32(op, arguments, options)
    # Only on a card can a softmax take half precision and give fp32.
    if name in _SOFTMAXES and arguments[2]:
        return op(arguments[0].float(), arguments[1], False, **options)
    if (
        name.removesuffix("_backward_data") in _SOFTMAXES
        and arguments[3:]
        and arguments[0].dtype != arguments[3]
    ):
        wide = op(*arguments[:3], torch.float32, grad_input=torch.empty_like(arguments[0]))
        return options["grad_input"].copy_(wide)
    return op(*arguments, **options)
