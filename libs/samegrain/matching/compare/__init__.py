"""Compares two records. It reports facts about a pair, and never what they are worth."""
