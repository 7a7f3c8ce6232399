"""Internal. `doctor --verify`: our figures for this machine's cards, beside those of other programs."""
