"""Each module has the generators of one kind of thing."""
