"""64-bit IDs that never repeat. Nothing here reads a clock, a socket or the store: the caller passes them in."""

# The schema of job and entity IDs. It always exists.
PLATFORM_SCHEMA = "samegrain"
