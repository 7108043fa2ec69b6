"""KPA: merging checkpoints, and training mixtures of low-rank experts on them."""
