"""Internal. What the panes show, kept apart from how it is drawn."""
