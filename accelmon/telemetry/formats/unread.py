"""Output that accelmon knows by sight and does not read, so that it can say what it is."""

import re

KNOWN = (
    "accelmon reads its own `watch`, and the output of nvidia-smi, rocm-smi, amd-smi, powermetrics and ioreg."
)
NAME_COLUMNS = "Give --columns with nvidia-smi's field names, such as timestamp,index,power.draw."

_USE_NVIDIA_SMI = "Log with `nvidia-smi --query-gpu=... --format=csv` or `accelmon watch`."
_USE_WATCH = "Log with `accelmon watch`."
# What it is, how one of its lines starts, and what to do.
_OUTPUTS = (
    (
        "nvidia-smi's CSV that lists processes",
        r"(?:[\w.]+(?: \[\w+\])?, ?)*(?:used_gpu_memory|used_memory \[MiB|process_name)"
        r"|(?:\w+, ?)+pid(?:, |$)|pid, ",
        "Log the devices with nvidia-smi --query-gpu.",
    ),
    ("nvidia-smi's list of retired pages", r"(?:\w+, )*retired_pages\.(?:address|cause)", _USE_NVIDIA_SMI),
    ("`nvidia-smi pmon`'s list of processes", r"\s*#.{0,30}\bgpu\s+pid\b", "Use dmon."),
    ("amd-smi's plain text", r"GPU: \d+$", "Log with --json instead."),
    ("gpustat's output", r"\[\d+\] [^|]+\| *(?:\d+|\?+) ?\S{1,2}C,|.*\"query_time\":", _USE_NVIDIA_SMI),
    ("tegrastats' output", r".{0,40}\bRAM \d+/\d+MB \(lfb ", _USE_WATCH),
    ("jtop's CSV", r"time,uptime,.*\bCPU1,", NAME_COLUMNS),
    (
        "`dcgmi dmon`'s output",
        r"\s*# ?(?:Entity|GPU|Id) +[A-Z][A-Z\d]{3,5}(?: +[A-Z\d]{2,6})*$",
        _USE_NVIDIA_SMI,
    ),
    ("dcgm-exporter's output", r"(?:# (?:HELP|TYPE) )?(?:DCGM_FI_|dcgm_)\w+[ {]", _USE_NVIDIA_SMI),
    ("nvidia_gpu_exporter's output", r"(?:# (?:HELP|TYPE) )?nvidia_smi_\w+[ {]", _USE_NVIDIA_SMI),
    ("xpu-smi's output", r"Timestamp, *DeviceId,|.*\"XPUM_STATS_|\| Device ID +\| ", _USE_WATCH),
    ("intel_gpu_top's output", r"\s*Freq MHz\b.*\bRC6\b|\s*\"rc6\": \{", _USE_WATCH),
    ("GPU-Z's sensor log", r"\s*Date\s*,[^,]*\[[^],]*\]\s*,", NAME_COLUMNS),
    ("HWiNFO's log", r"Date[,;]Time[,;]\"?[^,;]*\[[^]]*\]", NAME_COLUMNS),
    ("MSI Afterburner's log", r"00, .*Hardware monitoring log", _USE_WATCH),
    ("MangoHud's log", r"os,cpu,gpu,ram,kernel,|fps,frametime,", NAME_COLUMNS),
    ("radeontop's output", r"\d+\.\d+: (?:bus \w+, )?gpu [\d.]+%, ee ", _USE_WATCH),
    ("nvitop's output", r"\W{1,3}NVITOP \d", _USE_NVIDIA_SMI),
    ("nvtop's output", r"\s*Device \d+ \[.*\] PCIe GEN", _USE_WATCH),
    ("npu-smi's output", r"\s*\| npu-smi \d", KNOWN),
    ("CodeCarbon's CSV", r"timestamp,project_name,run_id,", _USE_WATCH),
)
OUTPUTS = [(name, re.compile(start), remedy) for name, start, remedy in _OUTPUTS]

_FIGURE = re.compile(r'[\s"]*\d[\d.:/T-]*(?: [\d:.]+| ?(?:%|MiB|W|MHz|C))?[\s"]*')
_SPACED_ROW = re.compile(r"(?:\s+(?:[\d:]+|-)){4,}|\s*\d[\d.]*(?: +\d[\d.]*)*")
_LONE_FIGURE = re.compile(r"\d[\d.]* (?:%|MiB|W)")


def is_bare_row(line: str) -> bool:
    """Whether it looks like readings, in a table that has lost its header."""
    cells = re.split("[,;\t]", line)
    if len(cells) == 1:
        return bool(_LONE_FIGURE.fullmatch(line) or _SPACED_ROW.fullmatch(line))
    if any(_LONE_FIGURE.fullmatch(cell.strip()) for cell in cells):
        return True
    return sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) >= max(2, len(cells) / 2)
