"""The job queue, job state, checkpoints and results."""
