"""Scores summed up over a source."""
