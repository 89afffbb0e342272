"""The RPC layer that every service and client shares."""
