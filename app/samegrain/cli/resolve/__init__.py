"""The commands for entity resolution: files, jobs and datasets."""
