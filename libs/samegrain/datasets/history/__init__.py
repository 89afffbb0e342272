"""What each version changed, going back to one, and how long that is kept."""
