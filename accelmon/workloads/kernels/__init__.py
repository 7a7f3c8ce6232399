"""Internal. Workloads that time one operation. Each file that assigns WORKLOAD is one."""
