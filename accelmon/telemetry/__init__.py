"""Internal. Readings of the devices, live or from logs."""
