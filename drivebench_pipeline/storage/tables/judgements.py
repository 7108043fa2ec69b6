"""The table of judged reasoning."""
