"""What each screen shows, and what its forms do."""
