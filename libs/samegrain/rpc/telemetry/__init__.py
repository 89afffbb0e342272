"""Logs, traces, and the HTTP port for metrics and probes."""
