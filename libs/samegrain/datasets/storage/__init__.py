"""The stored forms of a dataset: SQL rows and dump files."""
