"""The coordinator: takes jobs, plans them, and shares their tasks among the workers."""
