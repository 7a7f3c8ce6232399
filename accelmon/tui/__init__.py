"""Internal. The screen."""
