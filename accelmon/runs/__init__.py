"""Internal. Jobs: planning, running and keeping them."""
