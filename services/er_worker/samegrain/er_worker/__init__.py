"""A worker: runs the tasks that the leading coordinator sends it."""
