"""The calls and jobs that change a dataset. Each hands one edit to the writer."""
