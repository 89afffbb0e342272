"""The calls that only read a dataset."""
