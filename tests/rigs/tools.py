"""Stand-ins for vendors' tools, in a folder that is the whole PATH."""

import shlex
import shutil
import sys
from pathlib import Path


class Tools:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir()
        for name in ("cat", "sleep", "stdbuf"):
            if path := shutil.which(name):
                (self.folder / name).symlink_to(path)

    def install(self, name, script, folder=None):
        """A shell script, each of whose runs is recorded."""
        path = Path(folder or self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        log = shlex.quote(str(self.folder / f"{name}.runs"))
        draft = path.with_name(".draft")
        draft.write_text(f'#!/bin/sh\necho "$$ $*" >> {log}\n{script}\n', encoding="utf-8")
        draft.chmod(0o755)
        draft.replace(path)

    def install_nvidia_smi(self, folder=None):
        """One that reads the simulated NVML library."""
        command = shlex.join([sys.executable, str(Path(__file__).with_name("nvidia_smi.py"))])
        self.install("nvidia-smi", f'exec {command} "$@"', folder)

    def runs(self, name):
        """The PID and arguments of each run."""
        log = self.folder / f"{name}.runs"
        lines = log.read_text(encoding="utf-8").splitlines() if log.exists() else []
        return [(int(line.split()[0]), line.partition(" ")[2]) for line in lines]


def printing(text):
    """The line of shell that prints this."""
    return f"printf '%s\\n' {shlex.quote(text)}"
