"""Whether a build of torch has code for a card. It must be asked first: where it has none, rocBLAS aborts.

`built` is the text of `torch.cuda.get_arch_list()`.
"""

import re

REMEDY = "Install a build that has (see pytorch.org), or use the card through OpenCL."


def lacking_for_amd(reported: str, built: str) -> str | None:
    """The card's architecture and what to do, if the build lacks it. `reported` is as in gfx90a:xnack-."""
    own, names = reported.partition(":")[0], re.findall(r"gfx[\w-]+", built)
    families = tuple(name.removesuffix("generic").replace("-", "") for name in names if "generic" in name)
    if "spirv" in built or own in names or own.startswith(families):
        return None
    if (kin := f"{own[:-1]}0") not in names:
        return f"{own}. {REMEDY} HSA_OVERRIDE_GFX_VERSION is unlikely to help."
    override = f"HSA_OVERRIDE_GFX_VERSION={own[3:-2]}.{own[-2]}.0"
    return f"{own}. {REMEDY} Or try {override}, which makes every AMD GPU here pass for a {kin}."


def lacking_for_nvidia(major: int, minor: int, built: str) -> str | None:
    """A binary runs on later cards of its own major version, and PTX (`compute_`) on any later card."""
    codes = [(kind, divmod(int(number), 10)) for kind, number in re.findall(r"(sm|compute)_(\d+)", built)]
    runs = any(made <= (major, minor) and (kind == "compute" or made[0] == major) for kind, made in codes)
    return None if runs else f"sm_{major}{minor}. {REMEDY}"
