"""A finished job, for people: a few lines for the terminal, and a page."""
