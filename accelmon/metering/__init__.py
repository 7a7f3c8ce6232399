"""Internal. From readings and timed spans to telemetry, flags, findings and verdicts. It does no I/O."""
