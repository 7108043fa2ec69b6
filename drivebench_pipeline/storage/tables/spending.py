"""The table of billed requests."""
