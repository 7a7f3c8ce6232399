"""How a workload describes itself. Nothing here, or in a description, imports a framework."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Value = int | float | str | bool
Params = dict[str, Value]
Grid = Mapping[str, Sequence[Value]]  # multiplies out into cases
Backend = Literal["numpy", "torch", "opencl"]

BACKENDS: tuple[Backend, ...] = ("numpy", "torch", "opencl")
PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16")
PRESETS = ("quick", "full")


@dataclass(frozen=True)
class Parameter:
    """Takes any of `choices`, and besides them a value of `kind` if there is one."""

    name: str
    help: str
    default: Value
    kind: Literal["int", "float", "bool", "path"] | None = None
    choices: tuple[str, ...] = ()
    minimum: float = 1
    maximum: float = 2**40
    backends: tuple[Backend, ...] = BACKENDS  # elsewhere it is dropped, and adds no cases


@dataclass(frozen=True)
class Preset:
    """A case is the defaults, overlaid with one point of one grid, overlaid with the user's values."""

    grids: Sequence[Grid] = ({},)
    accelerator_grids: Sequence[Grid] | None = None  # used in place of `grids` when a job has no CPU in it
    min_time_s: float = 2.0
    repeat: int = 1
    where_it_fits: bool = False  # a size of its own that does not fit is `unsupported`, and so no failure


@dataclass(frozen=True)
class Workload:
    id: str
    summary: str  # one line on what it measures
    run: str  # "module:function", imported only in the worker; takes a Bench and returns a Measurement
    parameters: tuple[Parameter, ...] = ()
    backends: tuple[Backend, ...] = BACKENDS
    presets: Mapping[str, Preset] = field(default_factory=dict)  # a missing one is the defaults alone
    group: str = "Other"
    several_devices: bool = False  # one case may span devices, a rank on each
    needs_own_memory: bool = False  # makes no sense on `cpu` or `numpy`
    complete: Callable[[Params], Params] | None = None  # fills in defaults that depend on other values
