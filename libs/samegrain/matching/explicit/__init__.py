"""The explicit mode: the user names the columns, the scorer, the threshold and the blocks."""
