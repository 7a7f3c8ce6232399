"""Internal. The live parts of a screen, which paint their own changes."""
