"""Answers that a model gave elsewhere: an upstream run folder, or one table."""
