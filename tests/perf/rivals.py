"""Pictures of the screen beside nvitop and btop: `python -m tests.perf.rivals FOLDER`.

The simulated cards are a starved one, a full one, one that a hog holds and does not use, and one that is
busy but barely used. All are in 256 colours unless the file's name says otherwise.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.rigs.camera import photograph
from tests.rigs.machine import Machine
from tests.rigs.nvml import GIB, Holder
from tests.rigs.terminal import ACCELMON, Terminal

SMALL, LARGE = (80, 24), (160, 48)
MONITOR = [*ACCELMON, "--monitor"]
NVITOP = [sys.executable, "-m", "nvitop"]
VIEWS = {
    "usual-small": (ACCELMON, SMALL, {}),
    "usual-large": (ACCELMON, LARGE, {}),
    "monitor-small": (MONITOR, SMALL, {}),
    "monitor-large": (MONITOR, LARGE, {}),
    "monitor-large-truecolor": (MONITOR, LARGE, {"COLORTERM": "truecolor"}),
    "monitor-large-light": ([*MONITOR, "--theme", "light"], LARGE, {}),
    "monitor-small-no-color": (MONITOR, SMALL, {"NO_COLOR": "1"}),
    "monitor-small-ascii": ([*MONITOR, "--ascii"], SMALL, {}),
    "nvitop-small": (NVITOP, SMALL, {}),
    "nvitop-large": (NVITOP, LARGE, {}),
    "btop-small": (["btop"], SMALL, {}),
    "btop-large": (["btop"], LARGE, {}),
}
SCRIPTS = (
    ("train.py --data /nfs/imagenet --workers 0 --batch 256", 9, -1),
    ("finetune.py --model llama-8b --precision bf16 --epochs 3", 21, -1),
    ("notebook.py --port 8888", 22, 0),
    ("serve.py --batch 1", 5, -1),
)


def stage(machine, folder, stack):
    for card, (line, gib, load) in zip(machine.nvidia, SCRIPTS, strict=False):
        Path(folder, line.split()[0]).write_text("import sys; sys.stdin.read()")
        script = subprocess.Popen([sys.executable, *line.split()], cwd=folder, stdin=subprocess.PIPE)
        card.hopper()
        card.set(memory_used=gib * GIB, processes=[Holder(stack.enter_context(script).pid, gib * GIB, load)])
    starved, full, hogged, barely_used = machine.nvidia[:4]
    starved.bursts(0.2, 1)
    full.constant(98)
    hogged.constant(0)
    barely_used.constant(100)
    barely_used.set(sm_share=0.06, tensor_share=0.02, memory_share=0.03)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("views", nargs="*", help="parts of the names of the pictures wanted")
    parser.add_argument("--cards", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=75)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ.update(ACCELMON_HOME=folder, ACCELMON_CONFIG=folder, ACCELMON_TURNS=f"{folder}/turns")
        os.environ["XDG_CONFIG_HOME"] = folder  # btop writes its settings there
        machine = Machine(folder, nvidia=options.cards)
        stage(machine, folder, stack)
        terminals = {
            name: stack.enter_context(Terminal(command, *size, machine.environment | variables))
            for name, (command, size, variables) in VIEWS.items()
            if shutil.which(command[0]) and any(part in name for part in options.views or [""])
        }
        end = time.monotonic() + options.seconds
        while time.monotonic() < end:
            time.sleep(0.1)
            for terminal in terminals.values():
                terminal.read(0)
        for name, terminal in terminals.items():
            photograph(terminal.screen, options.folder / f"{name}.png")


if __name__ == "__main__":
    main()
