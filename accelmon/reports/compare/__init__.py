"""Internal. Jobs against each other, and how sure a difference is."""
