"""`samegrain dataset` and `samegrain match`."""
