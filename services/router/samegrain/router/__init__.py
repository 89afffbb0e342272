"""The shard router: named, versioned shard maps, their load, and the key directory."""
