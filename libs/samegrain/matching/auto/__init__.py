"""Resolution with no configuration: fit a model, index records, score pairs, cluster them."""
