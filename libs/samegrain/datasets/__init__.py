"""Datasets: records kept under permanent entity IDs. The coordinator serves them."""
