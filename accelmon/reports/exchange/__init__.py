"""Internal. Records for other programs and machines: exports, CSV and Prometheus."""
