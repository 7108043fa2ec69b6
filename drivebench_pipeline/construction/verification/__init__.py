"""From pruned graphs to the graphs in use: clean-up, checks, reviews and alignment."""
