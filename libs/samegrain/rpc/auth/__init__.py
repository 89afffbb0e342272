"""Authentication by client certificate, and authorization by rules."""
