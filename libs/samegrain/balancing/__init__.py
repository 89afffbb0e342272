"""Cutting work into tasks and sharing them among workers. Nothing here has a clock or a socket."""
