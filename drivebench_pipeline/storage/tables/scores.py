"""The tables of scores and their summaries."""
