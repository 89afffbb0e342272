"""Learning from answers on pairs: what to ask, what the answers teach, and what they say of a result."""
