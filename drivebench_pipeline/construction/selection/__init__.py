"""Diversity selection: which samples get questions."""
