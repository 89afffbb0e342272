"""The shell of every service: transport, identity, access, health, metrics and logs."""
