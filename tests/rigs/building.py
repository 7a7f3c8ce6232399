"""Builds the rigs' libraries, once for each version of their source."""

import hashlib
import os
import subprocess
from pathlib import Path

from filelock import FileLock

_CACHE = Path(__file__).parent / "__pycache__"
_ENVIRONMENT = dict(os.environ)  # before any test narrows PATH


def built(name, compiler, sources, flags=(), version=""):
    """The library's path. The first of `sources` is compiled, and includes the others."""
    recipe = repr([[source.read_bytes() for source in sources], flags, version]).encode()
    library = _CACHE / f"{sources[0].stem}-{hashlib.sha256(recipe).hexdigest()[:12]}" / name
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_name("lock")):
        if not library.exists():
            draft = library.with_name("draft")
            command = [compiler, "-shared", "-fPIC", "-o", draft, sources[0], *flags]
            subprocess.run(command, check=True, env=_ENVIRONMENT)
            draft.replace(library)
    return library
