"""The `samegrain` command."""
