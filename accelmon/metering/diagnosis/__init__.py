"""Internal. Which cards a user's own job uses, and why it is slow."""
