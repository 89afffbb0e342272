"""Load tracking per shard and key, and rebalancing advice."""
