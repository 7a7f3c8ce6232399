"""Internal. What reads drivers and vendor tools. Only the sampler process runs these."""

# Vendor -> source, in the order tried -> the "module:function" here that opens it.
SOURCES = {
    "nvidia": {"nvml": "nvml:open_nvml", "nvidia-smi": "nvidia_smi:open_nvidia_smi"},
    "amd": {
        "sysfs": "amdgpu:open_amdgpu",
        "amd-smi": "amd_tools:open_amd_smi",
        "rocm-smi": "amd_tools:open_rocm_smi",
    },
    "apple": {"powermetrics": "apple:open_powermetrics", "ioreg": "apple:open_ioreg"},
    "intel": {"sysfs": "intel:open_intel"},
}
