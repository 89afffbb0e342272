"""The dataset handlers: RPCs, and jobs that load a file into a dataset."""
