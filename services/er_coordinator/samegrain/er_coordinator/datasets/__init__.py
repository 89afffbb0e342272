"""Datasets: records kept under permanent entity IDs, loaded by jobs and looked up live."""
