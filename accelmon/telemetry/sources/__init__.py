"""Internal. What reads drivers and vendor tools. Only the sampler process runs these."""

# Vendor -> source, cheapest first -> the "module:function" here that opens it.
SOURCES = {
    "nvidia": {"nvml": "nvml:open_nvml"},
    "amd": {"sysfs": "amdgpu:open_amdgpu"},
}
