"""Hash functions, placement strategies and move plans. Nothing here does I/O or reads a clock."""
