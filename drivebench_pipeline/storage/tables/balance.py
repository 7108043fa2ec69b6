"""SCAFFOLD: benchmark checks."""
