"""The page of `samegrain review` and its server, over the public client."""
