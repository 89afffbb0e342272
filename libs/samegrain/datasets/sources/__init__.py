"""How the columns of each source map to those of the dataset."""
