"""Internal. What fills the terminal: which panes there are, where they go, and the keys they share."""
