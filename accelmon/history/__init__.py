"""Internal. What the cards did while nobody looked: one bounded file for each user and host."""
