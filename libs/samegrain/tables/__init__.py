"""Users' files and frames, into Arrow tables and back, with their values untouched."""
