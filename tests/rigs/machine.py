"""A machine with simulated cards. Programs started with its `environment` see those cards and no others."""

from pathlib import Path

from tests.rigs.cuda.cards import make_compute
from tests.rigs.nvml import NvidiaDriver
from tests.rigs.sysfs import AmdCard, PciCard, Root


class Machine:
    def __init__(self, folder, nvidia=0, amd=0, computing=False):
        """With `computing`, torch can use the NVIDIA cards, which idle until it does."""
        self.folder = Path(folder)
        self.root = Root(self.folder / "root")
        self.amd = [AmdCard(self.root, index) for index in range(amd)]
        self.driver = NvidiaDriver(self.folder, nvidia)
        self.nvidia = self.driver.cards
        self.nvidia_on_bus = [PciCard(self.root, c.pci, "0x10de", "0xfffe", "nvidia") for c in self.nvidia]
        self.environment = {"ACCELMON_ROOT": str(self.root.path), **self.driver.environment}
        if computing:
            self.environment |= make_compute(self.driver, self.folder)
