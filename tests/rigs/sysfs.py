"""A folder laid out like `/`, with the parts of /sys and /proc that a monitor reads."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

GIB = 2**30
FIRST_PID_NAMESPACE = 4026531836
# Bits of `indep_throttle_status`, in amdgpu's gpu_metrics.
PPT0, TDC_GFX, TEMP_GPU, TEMP_CORE, TEMP_MEM, TEMP_HOTSPOT = (1 << bit for bit in (0, 16, 32, 33, 34, 36))
ROCM_SMI = shutil.which("rocm-smi")


def over_sys(*command):
    """Runs it with the simulated machine's folder in place of /sys, where a vendor's real tool looks."""
    mount = 'mount --bind "$ACCELMON_ROOT/sys" /sys && unset ACCELMON_ROOT && exec "$@"'
    return subprocess.run(
        ["unshare", "-m", "sh", "-c", mount, "sh", *command], capture_output=True, encoding="utf-8"
    )


def can_mount():
    return shutil.which("unshare") and not over_sys("true").returncode


def write(folder, files):
    """Replaces each file whole, so that a reader never sees half of one. None removes it."""
    for name, value in files.items():
        path = Path(folder, name)
        if value is None:
            path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".draft")
        draft.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())
        draft.replace(path)


def link(path, target):
    """Relative, as in /sys, so that the tree works wherever it is mounted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


class Root:
    def __init__(self, folder):
        self.path = Path(folder)
        self.sys = self.path / "sys"
        self._cards = 0
        write(self.path, {"proc/sys/kernel/osrelease": "6.8.0-simulated"})
        (self.path / "dev/dri").mkdir(parents=True, exist_ok=True)
        self.in_container(False)

    def in_container(self, inside=True):
        namespace = self.path / "proc/self/ns/pid"
        namespace.parent.mkdir(parents=True, exist_ok=True)
        namespace.unlink(missing_ok=True)
        namespace.symlink_to(f"pid:[{FIRST_PID_NAMESPACE + 700 * inside}]")

    def open_file(self, pid, descriptor, target, fdinfo=""):
        """Shows that process as having the target open."""
        write(self.path, {f"proc/{pid}/fdinfo/{descriptor}": fdinfo})
        entry = self.path / f"proc/{pid}/fd/{descriptor}"
        entry.parent.mkdir(exist_ok=True)
        if not entry.is_symlink():
            entry.symlink_to(target)
            if (node := self.path / target.lstrip("/")).exists():
                node.open("rb").close()  # for whoever watches it

    def put_in_cgroup(self, pid, lines):
        write(self.path, {f"proc/{pid}/cgroup": lines})

    def next_card_number(self):
        self._cards += 1
        return self._cards - 1


class PciCard:
    def __init__(self, root, pci, vendor, model, driver):
        self.root, self.pci = root, pci
        self.folder = root.sys / "devices/pci0000:00" / pci
        self.write({"vendor": vendor, "device": model, "class": "0x030000", "revision": "0xc1"})
        self.write({"current_link_speed": "16.0 GT/s PCIe", "max_link_speed": "16.0 GT/s PCIe"})
        self.write({"current_link_width": 16, "max_link_width": 16})
        self.write({"power/control": "on", "power/runtime_status": "active"})  # as in a server
        self.fall_off_the_bus(False)
        link(root.sys / "bus/pci/devices" / pci, self.folder)
        if driver:
            link(root.sys / "bus/pci/drivers" / driver / pci, self.folder)
            link(self.folder / "driver", root.sys / "bus/pci/drivers" / driver)

    def write(self, files):
        write(self.folder, files)

    def sleep(self, asleep=True):
        self.write({"power/control": "auto", "power/runtime_status": "suspended" if asleep else "active"})

    def fall_off_the_bus(self, gone=True):
        self.write({"config": b"\xff" * 64 if gone else b"\x02\x10" + bytes(62)})

    def deny(self):
        """As a cgroup does: its nodes are listed and cannot be opened, even by root."""
        for entry in (self.folder / "drm").iterdir():
            node = self.root.path / "dev/dri" / entry.name
            node.unlink()
            node.symlink_to("denied")

    def add_drm_nodes(self):
        self.number = self.root.next_card_number()
        for name in (f"card{self.number}", f"renderD{128 + self.number}"):
            link(self.folder / "drm" / name / "device", self.folder)
            link(self.root.sys / "class/drm" / name, self.folder / "drm" / name)
            write(self.root.path, {f"dev/dri/{name}": b""})


class AmdCard(PciCard):
    """Complete enough for Debian's real rocm-smi, when the tree is mounted over /sys."""

    def __init__(self, root, index):
        super().__init__(root, f"0000:{0x80 + index:02x}:00.0", "0x1002", "0x73bf", "amdgpu")
        self.id, self.gpu_id = f"amd:{index}", 40000 + index
        self.add_drm_nodes()
        self.hwmon = self.folder / f"hwmon/hwmon{self.number}"
        unique_id = 0x5EED000000000000 + index
        self.write({
            "product_name": "Simulated Radeon 16G", "unique_id": f"{unique_id:016x}",
            "subsystem_vendor": "0x1002", "subsystem_device": "0x0e3a", "vbios_version": "113-SIMULATED-100",
            "mem_info_vram_total": 16 * GIB, "mem_info_vram_used": (2 + index % 8) * GIB,
            "mem_info_gtt_total": 32 * GIB, "mem_info_gtt_used": GIB // 8, "mem_busy_percent": 12,
            "power_dpm_force_performance_level": "auto", "pp_dpm_mclk": "0: 96Mhz\n1: 1000Mhz *",
            "pp_dpm_sclk": "0: 500Mhz\n1: 2105Mhz *\n2: 2575Mhz",
            "ras/umc_err_count": "ue: 0\nce: 0", "ras/gfx_err_count": "ue: 0\nce: 0",
        })  # fmt: skip
        write(self.hwmon, {
            "name": "amdgpu", "in0_label": "vddgfx", "in0_input": 900, "freq1_input": 2105 * 10**6,
            "temp1_label": "edge", "temp2_label": "junction", "temp3_label": "mem",
            "temp1_input": 54000 + 1000 * index, "temp2_input": 66000, "temp3_input": 60000,
            "temp2_crit": 110000,
            "power1_cap": 255 * 10**6, "power1_cap_default": 255 * 10**6,
            "pwm1": 102, "pwm1_max": 255, "fan1_input": 1400,
        })  # fmt: skip
        self._is_apu = False
        self.constant((37 + 7 * index) % 101)
        self.throttle(0)
        properties = {
            "cpu_cores_count": 0, "simd_count": 144, "domain": 0, "location_id": (0x80 + index) << 8,
            "drm_render_minor": 128 + self.number, "unique_id": unique_id, "hive_id": 0,
            "array_count": 8, "simd_arrays_per_engine": 2, "cu_per_simd_array": 10,
        }  # fmt: skip
        self._kfd = root.sys / "class/kfd/kfd"
        node = self._node = self._kfd / f"topology/nodes/{index + 1}"
        lines = "\n".join(f"{key} {value}" for key, value in properties.items())
        write(node, {"gpu_id": self.gpu_id, "name": "sienna_cichlid", "properties": lines})
        (node / "io_links").mkdir()
        (self._kfd / "proc").mkdir(exist_ok=True)
        write(root.sys, {"module/amdgpu/initstate": "live", "module/amdgpu/version": "6.10.5"})

    def constant(self, load):
        """Power runs from 20 to 250 W with the load."""
        self.write({"gpu_busy_percent": load})
        write(self.hwmon, {"power1_average": round(20 + 2.3 * load) * 10**6})

    def throttle(self, bits, hotspot=66, version=(1, 3)):
        """Writes gpu_metrics, with all ones for what is not set. Like RDNA3, it always blames the hotspot."""
        size, offset = {(1, 3): (120, 112), (2, 2): (128, 120)}.get(version, (360, 112))
        table = bytearray(b"\xff" * size)
        struct.pack_into("<HBBHH", table, 0, size, *version, 54, hotspot)
        struct.pack_into("<Q", table, offset, bits | (TEMP_HOTSPOT if version == (1, 3) else 0))
        self.write({"gpu_metrics": bytes(table)})

    def make_apu(self):
        """Its VRAM is a small part of the host's memory, and nearly all that it uses is in GTT."""
        self._is_apu = True
        self.write(
            {"mem_info_vram_total": GIB // 2, "mem_info_vram_used": GIB // 4, "mem_busy_percent": None}
        )
        write(self.hwmon, {"in1_input": 800, "power1_cap": None, "power1_cap_default": None})
        self.throttle(0, version=(2, 1))

    def deny(self):
        super().deny()
        write(self._node, dict.fromkeys(["gpu_id", "name", "properties"]))  # KFD asks the cgroup too

    def hold(self, pid, memory=GIB):
        """Adds a ROCm process. KFD does not count what it asks for as GTT; its render node's fdinfo does."""
        vram = min(memory, 5 * 2**20) if self._is_apu else memory
        fdinfo = f"drm-client-id:\t{pid}\ndrm-memory-vram:\t{vram // 1024} KiB\n"
        fdinfo += f"drm-memory-gtt: \t{(memory - vram) // 1024} KiB"
        self.root.open_file(pid, 100 + self.number, f"/dev/dri/renderD{128 + self.number}", fdinfo)
        self.write({"mem_info_gtt_used": GIB // 8 + memory - vram})
        write(self._kfd / f"proc/{pid}", {f"vram_{self.gpu_id}": vram, "pasid": 32768})

    def add_queue(self, pid, number=0):
        write(self._kfd / f"proc/{pid}", {f"queues/{number}/gpuid": self.gpu_id})

    def release(self, pid):
        shutil.rmtree(self._kfd / f"proc/{pid}")
        write(self.root.path, {f"proc/{pid}/{kind}/{100 + self.number}": None for kind in ("fd", "fdinfo")})
        self.write({"mem_info_gtt_used": GIB // 8})
